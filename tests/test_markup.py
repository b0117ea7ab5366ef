import re
from html import unescape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from casstore import ConversationMessage, Part, markup

ELEMENT = re.compile(
    r"</?(p|div|span|pre|code|strong|em|s|[uo]l|li|h[45r]|blockquote|table|thead|tbody|t[rhd])"
    r'( class="\w+")?( start="\d+"| dir="auto")?>'
)


def message(sequence, role, *parts, **facts):
    kind = facts.pop("kind", parts[0].kind if parts else "message")
    return ConversationMessage(role, "", kind, sequence=sequence, time=None, parts=parts, **facts)


def speech(text):
    html = markup.render_conversation([message(1, "assistant", Part("message", text))])
    return html.partition("</header>")[2].removesuffix("</article>")


def words(html):
    return unescape(re.sub("<[^>]*>", "", html))


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("**a** `b<`", "<strong>a</strong> <code>b&lt;</code>"),
        ("# Plan\n3. one", '<h4>Plan</h4><ol start="3"><li>'),
        ("| a |\n|:-:|\n| b |", '<tbody><tr><td class="center">b</td>'),
        ("`[redacted:jwt]`", '<code><span class="marker">[redacted:jwt]</span></code>'),
        ("[redacted:email](work)", '<span class="marker">[redacted:email]</span>(work)'),
    ],
)
def test_markdown_is_rendered(text, html):
    assert html in speech(text)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("*a* <img src=x> &#x202e; <!-- b -->", "a <img src=x> &#x202e; <!-- b -->"),
        ('![chart](https://example.com/a.png "title")', "Image: chart (https://example.com/a.png title)"),
        ("[here](javascript:go)", "here (javascript:go)"),
        ("*a*\n\n[name]: value", "a[name]: value"),
        ("edit __init__.py\nnow", "edit __init__.py\nnow"),
        (">" * 40 + " deep", ">" * 40 + " deep"),
        ("*a* | b\n-|-\nc | d | e", "*a* | b\n-|-\nc | d | e"),
    ],
)
def test_no_text_is_hidden(text, shown):
    assert words(speech(text)) == shown


@settings(max_examples=150)
@given(
    st.lists(
        st.sampled_from([*"*_`[]()!<>\"'|-#\n \\&:", "a", "```", "1. ", "[revoked]", "\u202e"]), min_size=1
    )
)
def test_no_text_becomes_markup(pieces):
    assert not set(ELEMENT.sub("", speech("".join(pieces)))) & set("<>\u202e")


def test_each_result_is_folded_into_the_nearest_call_with_its_id():
    def call(id, text):
        return Part("tool_call", text, "tool", id)

    def result(id, text):
        return Part("tool_result", text, "", id)

    html = markup.render_conversation(
        [
            message(1, "tool", result("x", "orphan")),
            message(2, "assistant", call("x", "ask-1"), call("y", "ask-2")),
            message(3, "tool", result("y", "got-2"), result("x", "got-1 [redacted:jwt]")),
            message(4, "assistant", call("x", "ask-3")),
            message(5, "tool", kind="tool_result", tool_call_id="x", revoked=True),
        ]
    )
    folds = [words(each) for each in re.findall('<details class="call">.*?</details>', html, re.DOTALL)]
    assert [re.findall(r"got-\d|1 removed|was erased", fold) for fold in folds] == [
        ["1 removed", "got-1"],
        ["got-2"],
        ["1 removed", "was erased"],
    ]
    assert html.count("<article") == 3 and "orphan" in html
    assert re.findall(r'id="m(\d)"', html) == list("12345")
