"""A MkDocs hook that fills the command and Python references from the code."""

import re
import subprocess
import sys

import shapeprior


def on_page_markdown(markdown, **_):
    for marker, content in (("<!-- commands -->", commands), ("<!-- python -->", python)):
        if marker in markdown:
            markdown = markdown.replace(marker, content())
    return markdown


def commands():
    typer = [sys.executable, "-X", "utf8", "-m", "typer"]
    words = [*typer, "shapeprior.cli.main", "utils", "docs", "--name", "shapeprior"]
    text = subprocess.run(words, capture_output=True, encoding="utf-8", check=True).stdout
    return re.sub(r"(?m)^(#+) `shapeprior (.*)`$", r"\1 \2", text[text.index("\n## ") :])


def python():
    public = [getattr(shapeprior, name) for name in shapeprior.__all__]
    public.sort(key=lambda item: (isinstance(item, type), item.__name__))
    return "\n\n".join(f"::: {item.__module__}.{item.__name__}" for item in public)
