"""A note's words and sentences, as places in its untouched text."""

import regex

# Chinese and Japanese put no space around a word, so each character stands alone.
_ALONE = r"\p{Han}\p{Hiragana}\p{Katakana}"
_LETTERS = rf"[^\W{_ALONE}]+"
_WORD = regex.compile(
    rf"[{_ALONE}]\p{{M}}*|{_LETTERS}(?:(?:['’-]|(?<=\d)[.,/:](?=\d)){_LETTERS})*"
    r"|(?:(?=[^\w\s\p{Cc}\p{Cf}\p{Co}\ufffd])\X)+"
)
_SHORT = "dr|mr|mrs|ms|prof|st|vs|approx|fig|al|cf|pt|pts"
_SENTENCE_END = regex.compile(
    rf"(?<!\b(?:{_SHORT})|[.\s(]\p{{L}}|^\s{{0,9}}\d{{1,2}})\.['\"”’)\]]*(?=\s)"
    r"|[!?؟।]['\"”’)\]]*(?=\s)|[。！？]"
    r"|\n(?![ \t]*(?-i:\p{Ll}))|(?<=[.!?][ \r]{0,9})\n",  # unless the line was only wrapped
    regex.IGNORECASE | regex.MULTILINE,
)


def words(text: str) -> list[tuple[int, int]]:
    """The start and end of each word, number and run of punctuation."""
    return [word.span() for word in _WORD.finditer(text)]


def sentence_ends(text: str) -> list[int]:
    """The places at which a sentence, a heading or an item of a list ends."""
    return [end.end() for end in _SENTENCE_END.finditer(text)]
