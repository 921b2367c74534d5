"""A Griffe extension that prepares the package's docstrings for the API page, which is Markdown."""

import re
from typing import Any

import griffe


class MarkdownDocstrings(griffe.Extension):
    """Fences each doctest, which Markdown would take for a quotation, and turns Sphinx's roles into plain code."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring is None:
            return
        paragraphs = re.sub(r":(?:mod|class|func|meth):`", "`", obj.docstring.value).split("\n\n")
        paragraphs = [f"```pycon\n{text}\n```" if text.startswith(">>>") else text for text in paragraphs]
        # Fields go last: whatever followed a :param: would be read as part of it.
        obj.docstring.value = "\n\n".join(sorted(paragraphs, key=lambda text: text.startswith(":")))
