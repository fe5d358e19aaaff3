-- Every operation of the Valkey store. ARGV is the format version, the operation, its arguments.
--
-- Under the prefix `toolhop:`:
--   state                    hash    format, serial, and the bytes in entries and in each journal
--   entry:SPACE:KEY          hash    owner, value; the server erases it when it expires
--   sizes:SPACE              hash    KEY -> bytes
--   expiry, pins             sorted  SPACE:KEY by its expiry and by the end of its pin
--   holders                  hash    SPACE:KEY -> owner, person and serial, packed
--   owners, people:OWNER     sorted  owners and their people, by bytes that are not pinned
--   order:HOLDER             sorted  one person's SPACE:KEY that are not pinned, by serial
--   pinned                   hash    pinned bytes: of `all`, of each `:OWNER` and of each HOLDER
--   order                    sorted  format 1's SPACE:KEY by serial, until each has its holder
--   usage:KEY                string  what a key has used of its limits, packed
--   lines:JOURNAL            hash    serial -> bytes, owner, value and whether it is in `writers`, packed
--   writers:audit            sorted  the audit trail's owners, by bytes
--   times:JOURNAL[:OWNER]    sorted  serials by time
--
-- A server that is out of memory refuses a script only if its first write could take memory. So
-- operations that add begin with such a write, and those that erase begin with a deletion.

local call = redis.call
local STATE, ORDER, EXPIRY = 'toolhop:state', 'toolhop:order', 'toolhop:expiry'
local HOLDERS, OWNERS = 'toolhop:holders', 'toolhop:owners'
local PINS, PINNED = 'toolhop:pins', 'toolhop:pinned'
local NO_ROOM_TO_PIN = -1
local DAY = 86400000
local BATCH = 500 -- The server does nothing else during a script, so long jobs go in steps.

local format = call('HGET', STATE, 'format')
if format and format ~= ARGV[1] and format ~= '1' then
  return redis.error_reply('FORMAT ' .. format)
end

local function named(...)
  return 'toolhop:' .. table.concat({...}, ':')
end

local function now()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function exceeds(name, max_bytes)
  return tonumber(call('HGET', STATE, name) or 0) > tonumber(max_bytes)
end

local function value_of(space, key)
  return call('HGET', named('entry', space, key), 'value')
end

local function split(member)
  local colon = string.find(member, ':', 1, true)
  return string.sub(member, 1, colon - 1), string.sub(member, colon + 1)
end

local function size_of(space, key)
  return tonumber(call('HGET', named('sizes', space), key))
end

local function holder_name(owner, person)
  return #person .. ':' .. person .. owner
end

local function order_of(owner, person)
  return named('order', holder_name(owner, person))
end

local function pin_totals(owner, person)
  return {'all', ':' .. owner, holder_name(owner, person)}
end

-- Adds `size`, which may be negative, to what an owner and a person hold.
local function count(owner, person, size, is_pinned)
  if is_pinned then
    for _, field in ipairs(pin_totals(owner, person)) do
      if call('HINCRBY', PINNED, field, size) == 0 then
        call('HDEL', PINNED, field)
      end
    end
    return
  end
  for set, name in pairs({[OWNERS] = owner, [named('people', owner)] = person}) do
    if tonumber(call('ZINCRBY', set, size, name)) == 0 then
      call('ZREM', set, name)
    end
  end
end

local function hold(member, size, owner, person, serial, pinned_until)
  call('HSET', HOLDERS, member, cmsgpack.pack(owner, person, serial))
  call('ZADD', pinned_until and PINS or order_of(owner, person), pinned_until or serial, member)
  count(owner, person, size, pinned_until)
end

-- Undoes `hold`, and returns the owner, person and serial.
local function release(member, size)
  local packed = call('HGET', HOLDERS, member)
  if not packed then
    call('ZREM', ORDER, member)
    return
  end
  local owner, person, serial = cmsgpack.unpack(packed)
  call('HDEL', HOLDERS, member)
  count(owner, person, -size, call('ZREM', order_of(owner, person), member) == 0)
  call('ZREM', PINS, member)
  return owner, person, serial
end

local function drop(space, key)
  local size = size_of(space, key)
  call('HDEL', named('sizes', space), key)
  if size and space ~= 'keys' then
    call('HINCRBY', STATE, 'entries', -size)
    release(space .. ':' .. key, size)
  end
  call('ZREM', EXPIRY, space .. ':' .. key)
  return call('DEL', named('entry', space, key))
end

local function due(set)
  return call('ZRANGEBYSCORE', set, 0, '(' .. now(), 'LIMIT', 0, BATCH)
end

-- Gives a batch of format 1's entries to their owners. Returns whether there were any.
local function adopt()
  local found = call('ZPOPMIN', ORDER, BATCH)
  for i = 1, #found, 2 do
    local space, key = split(found[i])
    local owner = call('HGET', named('entry', space, key), 'owner') or ''
    hold(found[i], size_of(space, key), owner, '', tonumber(found[i + 1]))
  end
  return #found > 0
end

local op = {}

function op.get(space, ...)
  local values = {}
  for i, key in ipairs({...}) do
    values[i] = value_of(space, key)
  end
  return values
end

function op.keys(space)
  return call('HKEYS', named('sizes', space))
end

-- Evicts by the rules in format.py. Returns 1 while there is more to do.
function op.evict(max_bytes)
  local expired, lapsed = due(EXPIRY), due(PINS)
  for _, member in ipairs(lapsed) do
    local size = size_of(split(member))
    hold(member, size, release(member, size))
  end
  for _, member in ipairs(expired) do
    drop(split(member))
  end
  if adopt() then
    return exceeds('entries', max_bytes) and 1 or 0
  end
  for _ = 1, BATCH do
    local owner = exceeds('entries', max_bytes) and call('ZREVRANGE', OWNERS, 0, 0)[1]
    if not owner then
      return 0
    end
    local person = call('ZREVRANGE', named('people', owner), 0, 0)[1]
    drop(split(call('ZRANGE', order_of(owner, person), 0, 0)[1]))
  end
  return 1
end

-- Whether the writes, given as for `write`, keep within the bound on pins in format.py.
local function may_pin(given, space, overhead, max_bytes)
  local growth, totals = 0, nil
  for i = 9, #given, 7 do
    local key, value, owner, _, keep, person, pin = unpack(given, i, i + 6)
    if pin ~= '0' then
      local length = #value
      if keep ~= '0' then
        local before = call('HSTRLEN', named('entry', space, key), 'value')
        length = math.min(before + length, tonumber(keep))
      end
      local replaced = call('ZSCORE', PINS, space .. ':' .. key) and size_of(space, key) or 0
      growth = growth + #key + length + #owner + overhead - replaced
      totals = pin_totals(owner, person)
    end
  end
  local charge = 0
  for _, field in ipairs(growth > 0 and totals or {}) do
    charge = charge + (call('HGET', PINNED, field) or 0) + growth
  end
  return charge <= tonumber(max_bytes)
end

-- Takes the fields of `Write` in base.py for each entry, with times in milliseconds.
-- Mode `add` leaves a key that is taken as it is. If `guard` names an entry that does not begin with
-- `prefix`, nothing is written. Returns `evict`'s result, then each key in the way and its value.
-- Its arguments come as a table shaped like ARGV, since `unpack` is limited to a few thousand.
local function write(given)
  local mode, space, guard, prefix, overhead, max_bytes = unpack(given, 3, 8)
  local reply = {0}
  local guarded = guard ~= '' and value_of(space, guard)
  if guarded and string.sub(guarded, 1, #prefix) ~= prefix then
    return {0, guard, ''}
  end
  if not may_pin(given, space, overhead, max_bytes) then
    return {NO_ROOM_TO_PIN}
  end
  for i = 9, #given, 7 do
    local key, value, owner, lifetime, keep, person, pin = unpack(given, i, i + 6)
    if keep ~= '0' then
      value = string.sub((value_of(space, key) or '') .. value, -tonumber(keep))
    end
    local held = mode == 'add' and value_of(space, key)
    if held then
      table.insert(reply, key)
      table.insert(reply, held)
    else
      local serial = call('HINCRBY', STATE, 'serial', 1)
      local entry, member = named('entry', space, key), space .. ':' .. key
      local size = #key + #value + #owner + overhead
      if size_of(space, key) then
        drop(space, key)
      end
      call('HSET', entry, 'owner', owner, 'value', value)
      call('HSET', named('sizes', space), key, size)
      if lifetime ~= '' then
        call('PEXPIRE', entry, lifetime)
        call('ZADD', EXPIRY, now() + lifetime, member)
      end
      if space ~= 'keys' then
        hold(member, size, owner, person, serial, pin ~= '0' and now() + pin)
        call('HINCRBY', STATE, 'entries', size)
      end
    end
  end
  if space ~= 'keys' then
    reply[1] = op.evict(max_bytes)
  end
  return reply
end

function op.take(space, key)
  local value = value_of(space, key)
  drop(space, key)
  return value
end

local function is_held_by(member, people)
  local packed = call('HGET', HOLDERS, member)
  local person = packed and select(2, cmsgpack.unpack(packed))
  for _, each in ipairs(people) do
    if each == person then
      return true
    end
  end
end

-- Takes any of the owner's people. Returns the next cursor and how many entries were erased.
function op.clear(space, cursor, owner, ...)
  local people = {...}
  local page, gone = call('HSCAN', named('sizes', space), cursor, 'COUNT', BATCH), 0
  for i = 1, #page[2], 2 do
    local key = page[2][i]
    local is_owners = not owner or call('HGET', named('entry', space, key), 'owner') == owner
    if is_owners and (#people == 0 or is_held_by(space .. ':' .. key, people)) then
      gone = gone + drop(space, key)
    end
  end
  return {page[1], gone}
end

-- The same rule as `QuotaCounters.apply` in quota.py, with times in milliseconds.
local function apply(process, request, time)
  local name, day = named('usage', request.key), math.floor(time / DAY)
  local packed = call('GET', name)
  local usage = packed and cmsgpack.unpack(packed) or {requests = 0, processes = {}}
  usage.tokens = (usage.day == day and usage.tokens or 0) + request.tokens
  usage.day = day
  if usage.requests == 0 or time >= usage.began + request.period * 1000 then
    usage.began, usage.requests = time, 0
  end
  local others = 0
  for other, held in pairs(usage.processes) do
    if other == process or held.ends <= time then
      usage.processes[other] = nil
    else
      others = others + held.busy
    end
  end

  local room = request.wanted
  if request.daily_tokens > 0 and usage.tokens >= request.daily_tokens then
    room = 0
  end
  if request.rate > 0 then
    room = math.min(room, request.rate - usage.requests)
  end
  if request.concurrent > 0 then
    room = math.min(room, request.concurrent - request.busy - others)
  end
  local admitted = math.max(room, 0)

  usage.requests = usage.requests + admitted
  if request.busy + admitted > 0 then
    usage.processes[process] = {busy = request.busy + admitted, ends = time + request.lease * 1000}
  end
  call('SET', name, cmsgpack.pack(usage), 'PX', DAY)
  return {admitted, usage.tokens, usage.requests, time - usage.began}
end

function op.claim(process, requests)
  local decisions, time = {}, now()
  for i, request in ipairs(cjson.decode(requests)) do
    decisions[i] = apply(process, request, time)
  end
  return decisions
end

-- Takes a time, an owner and a value for each line.
function op.append(journal, overhead, ...)
  local given, is_shared = {...}, journal == 'audit'
  for i = 1, #given, 3 do
    local at, owner, value = given[i], given[i + 1], given[i + 2]
    -- Padded, since lines of one instant are ordered as text.
    local serial = string.format('%016.0f', call('HINCRBY', STATE, 'serial', 1))
    local size = #owner + #value + overhead
    call('HSET', named('lines', journal), serial, cmsgpack.pack(size, owner, value, is_shared))
    if is_shared then
      call('ZINCRBY', named('writers', journal), size, owner)
    end
    call('ZADD', named('times', journal), at, serial)
    call('ZADD', named('times', journal, owner), at, serial)
    call('HINCRBY', STATE, journal, size)
  end
end

-- Returns up to `limit` lines as two strings, since the client parses many slowly: a JSON list
-- of [serial, time, owner, length], and the values end to end. Pass a serial as `after` to go on.
function op.read(journal, since, before, after, limit, owner)
  local times = owner and named('times', journal, owner) or named('times', journal)
  local last = call('ZCOUNT', times, before, '+inf') - 1
  if after ~= '' then
    last = call('ZREVRANK', times, after)
  end
  local index, values = {}, {}
  local found = last and call('ZREVRANGE', times, last + 1, last + limit, 'WITHSCORES') or {}
  for i = 1, #found, 2 do
    if tonumber(found[i + 1]) < tonumber(since) then
      break
    end
    local _, by, value = cmsgpack.unpack(call('HGET', named('lines', journal), found[i]))
    table.insert(index, {found[i], found[i + 1], by, #value})
    table.insert(values, value)
  end
  return {#index > 0 and cjson.encode(index) or '[]', table.concat(values)}
end

local function drop_line(journal, serial)
  local lines, writers = named('lines', journal), named('writers', journal)
  local size, owner, _, is_shared = cmsgpack.unpack(call('HGET', lines, serial))
  call('HDEL', lines, serial)
  if is_shared and tonumber(call('ZINCRBY', writers, -size, owner)) == 0 then
    call('ZREM', writers, owner)
  end
  call('ZREM', named('times', journal), serial)
  call('ZREM', named('times', journal, owner), serial)
  call('HINCRBY', STATE, journal, -size)
end

-- Returns 1 while there is more to trim.
function op.trim(journal, since, max_bytes)
  local times, lines = named('times', journal), named('lines', journal)
  local writers = named('writers', journal)
  for _ = 1, BATCH do
    local serial, at = unpack(call('ZRANGE', times, 0, 0, 'WITHSCORES'))
    if not serial or (tonumber(at) >= tonumber(since) and not exceeds(journal, max_bytes)) then
      return 0
    end
    local _, _, _, is_shared = cmsgpack.unpack(call('HGET', lines, serial))
    -- Lines of earlier releases are in nobody's total, so they go first.
    if is_shared and tonumber(at) >= tonumber(since) then
      local largest = call('ZREVRANGE', writers, 0, 0)[1]
      serial = call('ZRANGE', named('times', journal, largest), 0, 0)[1]
    end
    drop_line(journal, serial)
  end
  return 1
end

-- Erases a batch of lines. Returns the next cursor, and how many.
function op.erase(journal, cursor, owner)
  local page, gone = call('HSCAN', named('lines', journal), cursor, 'COUNT', BATCH), 0
  for i = 1, #page[2], 2 do
    local _, writer = cmsgpack.unpack(page[2][i + 1])
    if not owner or string.match(writer, '^[^\n]*') == owner then
      drop_line(journal, page[2][i])
      gone = gone + 1
    end
  end
  return {page[1], gone}
end

function op.erase_line(journal, at, owner, value)
  for _, serial in ipairs(call('ZRANGEBYSCORE', named('times', journal, owner), at, at)) do
    local _, _, stored = cmsgpack.unpack(call('HGET', named('lines', journal), serial))
    if stored == value then
      drop_line(journal, serial)
    end
  end
end

-- From format 1: write the entry that `FORMAT_1_MEMORY` in format.py describes.
if format == '1' and call('HLEN', named('sizes', 'memory')) > 0 then
  local last = call('ZRANGE', EXPIRY, -1, -1, 'WITHSCORES')[2]
  local lifetime = last and string.format('%.0f', math.max(last - now(), 1)) or ''
  local pin = last and lifetime or '0'
  write({'', '', 'put', 'memory', '', '', 128, math.huge, 'format-1', '', '', lifetime, '0', '', pin})
end
if format ~= ARGV[1] then
  call('HSET', STATE, 'format', ARGV[1])
end
if ARGV[2] == 'write' then
  return write(ARGV)
end
return op[ARGV[2]](unpack(ARGV, 3))
