"""Reads a rendered page back as a tree."""

import re
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

from hil.report.html import render_html


class _Reader(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()

    def handle_starttag(self, tag, attrs):
        self.tree.start(tag, dict(attrs))
        if tag in ("br", "meta"):
            self.tree.end(tag)

    def handle_endtag(self, tag):
        assert self.tree.end(tag).tag == tag, f"</{tag}> closes something else"

    def handle_data(self, data):
        self.tree.data(data)


def page_of(*results):
    reader = _Reader()
    reader.feed(render_html(results).encode().decode())
    return reader.tree.close()


def text_of(element):
    return " ".join("".join(element.itertext()).split())


def facts_of(element):
    return dict(zip(map(text_of, element.iter("dt")), map(text_of, element.iter("dd")), strict=True))


def figures_of(page):
    return {text_of(figure.find("figcaption/b")): figure for figure in page.iter("figure")}


def drawn(figure, style):
    """What is in the plot itself, and not in its key."""
    return figure.findall(f"div//*[@class='{style}']")


def strokes_of(path):
    """The corners of each unbroken part of a trace."""
    strokes = []
    for command, arguments in re.findall(r"([Mlhv])([-\d ]+)", path):
        steps = [int(each) for each in re.findall(r"-?\d+", arguments)]
        if command == "M":
            strokes.append([tuple(steps)])
        else:
            right, down = {"l": steps, "h": [*steps, 0], "v": [0, *steps]}[command]
            x, y = strokes[-1][-1]
            strokes[-1].append((x + right, y + down))
    return strokes
