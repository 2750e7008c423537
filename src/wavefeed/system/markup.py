"""HTML as a tree, so that users' text can only ever be text."""

from typing import Any
from xml.etree.ElementTree import Element, tostring

Child = Element | str | None


def tag(name: str, /, *children: Child, **attributes: Any) -> Element:
    """`class_` stands for `class`, and `aria_label` for `aria-label`."""
    element = Element(name, {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()})
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + child
        elif child:
            element.text = (element.text or "") + child
    return element


def html_of(element: Element) -> str:
    return tostring(element, "unicode", "html")
