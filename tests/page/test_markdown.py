import pytest
from playwright.async_api import Error, expect

from tests.page.actions import ask, button, go, stored
from tests.support.upstream import call, calls, calls_all, says

pytestmark = pytest.mark.browser

MARKUP = '<img src="/leak" onerror="document.title=1"><u>bold</u><script>document.title=1</script>'
DOCUMENT = """Title
=====

A [late link][ref], **bold** and `code`.\r
Next line.

| a | b |
|---|--:|
| 1 | 2<br>3 |
| 4 | 5 |
| 6 | 7 |
| 8 | 9 |

3. one
4. two
   - inner
5. three
6. four

7. loose now
8. and more

- [x] done
- a
- b
- c
- d

```python
if a < b:

    print("&amp;")
```

So $a*b*c$ and
$$
x
$$

> quoted
lazily

[ref]: https://example.org/ref

The end.
"""

# Compares each state of a growing answer with the same text drawn in one go.
DIFFERENCES = """async (text) => {
  const { Markdown } = await import("./static/any/chat/markdown.js");
  const html = ({ element }) => element.innerHTML.replace(/>\\n+</g, "><");
  const growing = new Markdown();
  const differences = [];
  for (let end = 1; end <= text.length; end++) {
    const whole = new Markdown();
    const part = text.slice(0, end);
    whole.show(part, true);
    growing.show(part, end === text.length);
    const waitsForDefinition = part.includes("[ref]:") && end < text.length;
    const same = html(growing) === html(whole);
    if (!same && !waitsForDefinition) differences.push(part.slice(-20));
  }
  return differences;
}"""


async def test_tables_lists_links_and_code_are_drawn(page, context, visit, upstream):
    upstream.script(says(DOCUMENT))
    await context.grant_permissions(["clipboard-read", "clipboard-write"])
    await visit()
    answer = (await ask(page)).locator(".markdown")
    await expect(answer.get_by_role("cell", name="9")).to_have_attribute("align", "right")
    await expect(answer.locator("ol")).to_have_attribute("start", "3")
    await expect(answer.get_by_role("link")).to_have_attribute("href", "https://example.org/ref")
    await button(answer, "Copy").click()
    assert (
        await page.evaluate("navigator.clipboard.readText()") == 'if a < b:\n\n    print("&amp;")'
    )


async def test_an_answer_looks_the_same_however_it_was_streamed(page, visit):
    await visit()
    assert await page.evaluate(DIFFERENCES, DOCUMENT) == []


async def test_markup_stays_text_whoever_wrote_it(page, visit, upstream):
    upstream.models = [{"id": MARKUP, "object": "model"}]
    upstream.script(
        calls_all(call("echo", text=MARKUP), reasoning=MARKUP),
        says(f"{MARKUP}\n\nIn <code>{MARKUP}"),
    )
    await visit()
    turn = await ask(page, MARKUP)
    for summary in await turn.locator("summary").all():
        await summary.click()
    await expect(turn.locator(".thought .body")).to_have_text(MARKUP)
    await expect(turn.locator("pre").last).to_have_text(MARKUP)
    await expect(turn.locator(".markdown p")).to_have_text([MARKUP, f"In <code>{MARKUP}"])
    for view in ["Chat", "Activity", "Connect"]:
        await go(page, view)
        await expect(page.locator("main")).to_contain_text("<u>bold</u>")
        await expect(page.locator("main :is(img, u, script)")).to_have_count(0)


async def test_an_image_is_only_a_link_and_other_schemes_are_no_links(page, visit, upstream):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    proxy = await visit()
    image = f"{proxy.url}/leak?secret=1"
    upstream.script(says(f"![<u>map]({image}) [a](javascript:alert(1)) [b](data:,x) [c](/leak)"))
    links = (await ask(page)).locator("a[href]")
    await expect(links).to_have_attribute("href", image)
    await expect(links).to_contain_text("Image: <u>map")
    assert not [url for url in requested if "leak" in url]


async def test_the_browser_itself_refuses_strings_as_markup(page, visit):
    await visit()
    with pytest.raises(Error, match="TrustedHTML"):
        await page.evaluate("document.body.innerHTML = '<u>x</u>'")


async def test_nesting_too_deep_for_the_parser_still_shows_its_text(page, visit, upstream):
    upstream.script(says(">" * 20_000 + " bottom"))
    await visit()
    await expect((await ask(page)).locator(".markdown")).to_contain_text("bottom")


async def test_cited_pages_are_listed_under_the_answer(page, visit, upstream, tmp_path):
    file = tmp_path / "library.py"
    file.write_text(
        "from toolhop.api import Source, ToolResult\n"
        "def find():\n"
        '    "Find a page."\n'
        '    return ToolResult("Found.", sources=(Source("https://example.org/a", "Page A"),))\n'
    )
    upstream.script(calls("find"), says("See https://example.org/a, and https://example.org/a."))
    await visit(tools=[str(file)])
    cited = (await ask(page)).get_by_label("Sources").get_by_role("link")
    await expect(cited).to_contain_text("Page A")
    await expect(cited).to_have_attribute("href", "https://example.org/a")


async def test_signs_between_numbers_are_not_taken_for_markup(page, visit, upstream):
    upstream.script(says("5~10 or 20~30, 2*3*4, 2**3 + 4**5, ~~old~~ **1** *2*"))
    await visit()
    answer = (await ask(page)).locator(".markdown")
    await expect(answer).to_have_text("5~10 or 20~30, 2*3*4, 2**3 + 4**5, old 1 2")
    await expect(answer.locator("del, strong, em")).to_have_text(["old", "1", "2"])


async def test_a_link_around_an_image_stays_in_sight(page, visit, upstream):
    upstream.script(says("[![map](https://example.org/map.png)](https://example.org/page)"))
    await visit()
    links = (await ask(page)).get_by_role("link")
    await expect(links).to_have_text(["https://example.org/page", "Image: map (example.org)"])


@pytest.mark.parametrize(("columns", "cells"), [(50, 5000), (2000, 0)])
async def test_a_short_text_cannot_ask_for_a_vast_table(page, visit, upstream, columns, cells):
    upstream.script(says("|a" * columns + "|\n" + "|-" * columns + "|\n" + "row\n" * 100))
    await visit()
    answer = (await ask(page)).locator(".markdown")
    await expect(answer).to_contain_text("row")
    await expect(answer.locator("td")).to_have_count(cells)


async def test_a_citation_without_a_title_leaves_the_chat_readable(page, visit, upstream):
    cited = {"type": "url_citation", "url_citation": {"url": "https://example.org/a"}}
    upstream.script(says({"content": "See there.", "annotations": [cited]}))
    await visit(preamble="show")
    await ask(page)
    await stored(page, "Hello")
    await page.reload()
    await expect(page.get_by_label("Sources")).to_contain_text("https://example.org/a")


FORMULAS = {
    r"The area is \( \pi r^2 \).": r"\pi r^2",
    r"So $a_1 * b_1 * c$ holds.": "a_1 * b_1 * c",
    r"Pay $5 ($x$).": "x",
    r"With $ \alpha < 1 $ too.": r"\alpha < 1",
    r"And $2x$, or \[1\].": "2x",
    "Then:\n\\[\na\n=\nb\n\\]": "a = b",
    "$$\n\\frac{1}{2}\n\n- c\n$$": r"\frac{1}{2} - c",
    r"- In a list: $$e^x$$": "e^x",
    r"It is $5 ($\alpha$ off).": r"\alpha",
    r"In all $\$5 \times 3 = \$15$.": r"\$5 \times 3 = \$15",
    r"Or $$\$5 + \$6$$ then.": r"\$5 + \$6",
    "So:\n\\begin{align}\na &= b \\\\ c\n\\end{align}": r"\begin{align} a &= b \\ c \end{align}",
}
NO_FORMULAS = [
    "It costs $5 and $6.",
    "From $5-$6, $1,000/$2,000 or $.50",
    "Either 5$ or 6$, or 5$/6$.",
    "It was $20, or US$ 15.",
    "Set $HOME/$USER and $PATH.",
    "Set ${A}/${B} or ${C}:${D}.",
    "Price ($) and cost ($)",
    "Luigi ($$) or Mario ($$)",
    "So 5 $ = 4 € and 6 $ = 5 €.",
    r"Not valid: \(\frac{\)",
]


async def test_maths_is_typeset_and_prices_are_not(page, visit, upstream):
    refusals = []
    page.on("console", lambda line: "Security Policy" in line.text and refusals.append(line.text))
    upstream.script(says("\n\n".join([*FORMULAS, "`$x$`", *NO_FORMULAS])))
    await visit()
    answer = (await ask(page)).locator(".markdown")
    await expect(answer.locator(".katex annotation")).to_have_text([*FORMULAS.values()])
    await expect(answer.locator(".katex-display")).to_have_count(5)
    assert (await answer.locator("p").all_inner_texts())[-len(NO_FORMULAS) :] == NO_FORMULAS
    assert await page.evaluate("document.fonts.load('1em KaTeX_Main').then(all => all.length)")
    assert not refusals


async def test_a_formula_can_neither_link_nor_load(page, visit, upstream):
    upstream.script(says(r"$\href{/leak}{a} \includegraphics{/leak} \htmlClass{notice}{b}$"))
    await visit()
    answer = (await ask(page)).locator(".markdown")
    await expect(answer.locator(".katex")).to_be_visible()
    await expect(answer.locator("[href], [src], .notice")).to_have_count(0)


async def test_libraries_for_maths_and_code_load_only_when_needed(page, visit, upstream):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    upstream.script(says("$5 and $6\n```\nplain\n```"), says(f"```html\n{MARKUP}\n```"))
    await visit()
    await ask(page)
    assert not [url for url in requested if "katex" in url or "highlight" in url]
    code = (await ask(page, "Code")).locator("pre")
    await expect(code.locator(".hljs-name").first).to_have_text("img")
    await expect(code).to_have_text(MARKUP)
    assert not [url for url in requested if "katex" in url or "leak" in url]


async def test_footnotes_stay_in_sight(page, visit, upstream):
    notes = "[^1]: https://example.org/a\n[^b]: A *note*\n  goes on.\n\n[3]: https://example.org/c"
    upstream.script(says(f"So[^1][^b], but not [^abc].\n\n{notes}"))
    await visit()
    answer = (await ask(page)).locator(".markdown")
    await expect(answer.locator("sup")).to_have_text(["1", "b", "1", "b"])
    lines = ["So1b, but not [^abc].", "1 https://example.org/a", "b A note", "example.org/c"]
    await expect(answer.locator("p")).to_contain_text(lines)


async def test_each_block_runs_in_the_direction_of_its_script(page, visit, upstream):
    upstream.script(says("مرحبا!\n\n- واحد\n\nHello.\n\n```\n# مرحبا\n```"))
    await visit()
    turn = await ask(page, "ما الوقت؟")
    blocks = turn.locator(".question, .markdown :is(p, li, pre)")
    directions = await blocks.evaluate_all("all => all.map(e => getComputedStyle(e).direction)")
    assert directions == ["rtl", "rtl", "rtl", "ltr", "ltr"]
