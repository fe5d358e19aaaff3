# Every setting. All are optional, and each value is the default unless marked "example".
# Paths start at this file's folder. ${VAR} and ${VAR:-default} are read from the environment.

host: 127.0.0.1                 # any address but loopback needs keys, or --open
port: 8081                      # 0 takes a free port
workers: 1                      # processes that share the port
log_level: info                 # debug | info | warning | error

upstream:                       # a URL, a mapping, or a list of either
  - url: http://localhost:8080/v1
    api_key: ${LLAMA_API_KEY:-} # example; sent as the bearer token
    context_tokens: 32768       # example; only for servers that do not tell their context size
    slots: 4                    # example; only for servers that do not tell how many they have

# Built-in sources, single built-in tools, Python files and folders, and installed modules.
tools:
  - clock
  - weather
  - python
  - ./tools/                    # example

settings:                       # example; per source, read through toolhop.Context
  clock: {timezone: Europe/London}
  notes: {folder: ~/notes}

mcpServers:                     # example; tools are named <server>_<tool>
  git:
    command: uvx                # a stdio server
    args: [mcp-server-git, --repository, .]
    env: {GIT_AUTHOR_NAME: toolhop}   # it gets these, and PATH, HOME and the like
    cwd: .
    disabled: false             # true keeps the entry without using it
    timeout: 120                # for one call; seconds or milliseconds, as other clients write it
    autoApprove: [git_add]      # run unasked although the server marks them destructive
    disabledTools: [git_checkout]
  wiki:
    url: https://wiki.example/mcp     # a remote server
    type: http                  # stdio | http | sse; left out, it follows from command or url
    headers: {X-Team: research}
    oauth:                      # client credentials
      client_id: toolhop
      client_secret: ${WIKI_SECRET}
      issuer: https://login.example
      scopes: [wiki.read]
  tracker:
    url: https://tracker.example/mcp
    login: user                 # shared: `toolhop login` for all. user: each person signs in.

openapi:                        # example; tools are named <service>_<operation>
  tickets:
    spec: https://tickets.example/openapi.json   # a URL or a file
    url: https://tickets.example                 # left out, the document's first server
    headers: {Authorization: "Bearer ${TICKETS_TOKEN}"}
    operations: [create_ticket] # offered beside the read-only ones
    slashes: [branch]           # path parameters that may have slashes, as in fix/login

overrides:                      # example; by tool name, source name or glob. A later entry wins.
  git: {arguments: {repo_path: .}}    # fixed and hidden, in each tool that has the parameter
  git_create_branch: {disabled: true}
  tickets_get_ticket:
    name: get_ticket
    description: Read one ticket.
    timeout: 10                 # seconds
    read_only: true
    confirm: false

hooks:                          # example; files that refuse or change calls, results and turns
  - ./hooks/redact_emails.py

# The lists of tools below hold tool names, source names or globs.

models:                         # example; listed in /v1/models. Any other name gets every tool.
  forecaster:
    model: gpt-oss-20b          # the upstream's name for it
    tools: ["get_*weather*"]    # left out, all
    system: Answer briefly.     # put before the client's system message
    sampling:                   # for clients that leave these out; any field that the upstream knows
      {temperature: 0.2, top_p: 0.95, top_k: 40, min_p: 0.05, max_tokens: 1024}

keys:                           # example; with any key, every request needs one
  alice:
    key: ${ALICE_KEY}
    tools: ["*"]                # left out, all
    models: ["*"]               # left out, all
    rate: 60/minute             # per second, minute, hour or day
    concurrent: 4               # requests in progress at once
    daily_tokens: 2000000       # all rounds count; per UTC day
    expires: 2099-01-31         # stops working when that UTC day begins
    admin: true                 # sees everyone's activity and the metrics
    settings:                   # laid over `settings` for this key's calls
      notes: {folder: ~/notes/alice}
  webui:
    key: ${WEBUI_KEY}
    forwards_users: true        # believe this client when it names the person
    user_token_secret: ${WEBUI_JWT_SECRET}   # then only by Open WebUI's signed token

oidc:                           # example; this provider's tokens work in place of a key
  issuer: https://login.example
  audience: toolhop
  groups_claim: groups          # the claim that lists a person's groups

groups:                         # example; a tool that any group lists is for its members only
  writers:
    members: ["key:alice", "webui:ann@example.org"]
    tools: [add_note]
    settings:                   # laid over `settings` for the members' calls
      notes: {folder: ~/notes/writers}
    rate: 30/minute             # each limit holds for each member
    concurrent: 2
    daily_tokens: 500000

confirm: [git_reset]            # example; run only after the user's yes
unattended: [add_note]          # example; need no yes on /mcp and /tools, where nobody can be asked
pinned: [clock]                 # example; stay in the prompt when the rest are chosen per chat

origins: ["https://chat.example"]   # example; web pages that may call toolhop
hosts: [toolhop.lan]            # example; Host names accepted without keys, beside loopback
public_url: https://tools.example   # example; where browsers reach toolhop, for its links

preamble: auto                  # auto | show | hide: streamed text that may precede a tool call
warm_up: true                   # have an idle llama-server read the tools before a chat needs them
move_time: true                 # move a changing time in the system text to after the tools
reasoning: show                 # show | hide: the model's reasoning, towards the client
activity: none                  # none | reasoning: show tool activity as thinking text
traces: calls                   # calls | full | off. `full` adds prompts and answers to traces.

store: ./toolhop.db             # example; or a redis:// URL. Default: in the user's state folder.
encryption_key: ${ACCOUNTS_ENCRYPTION_KEY}   # example; for sign-ins. Default: a key in a local file.

memory:                         # hidden rounds, restored on later turns; `memory: false` for none
  enabled: true
  days: 30
  max_mb: 512                   # past it, the oldest of whoever holds most go

files:                          # what tools make for users, behind links
  days: 30
  max_mb: 512                   # apart from `memory.max_mb`

audit:                          # the record of who called which tool, and the totals of usage
  days: 90
  max_mb: 256

limits:
  rounds: 10                    # tool rounds in one answer
  calls: 64                     # calls in one round, and calls that one tool makes to others
  tool_seconds: 60              # one tool call
  hook_seconds: 10              # one hook
  answer_seconds: 3600          # one answer, all rounds included
  heartbeat_seconds: 15         # silence in a stream before an empty chunk is sent
  stall_seconds: 60             # a client that has stopped reading is disconnected after this
  queue: 1024                   # requests that wait for one model's slots; more get a 429
  request_mb: 64                # a request's body
  bodies_mb: 96                 # all large bodies that one process holds at once; more wait
  tool_tokens: 3000             # tool definitions in the prompt; past it, they are chosen per chat
  requests: 2048                # requests in progress; more get a 503
  shutdown_seconds: 30          # for answers in progress to finish after SIGTERM
