"""Convert TeX to MathML, which browsers typeset without scripts."""

from html import unescape
from xml.etree.ElementTree import Element

from markupsafe import Markup

# A saved result can contain arbitrary TeX, so only these tags and attributes reach the page.
_ALLOWED_TAGS = {
    "math",
    "mrow",
    "mi",
    "mn",
    "mo",
    "mtext",
    "mspace",
    "msub",
    "msup",
    "msubsup",
    "mfrac",
    "msqrt",
    "munder",
    "mover",
    "munderover",
}
_ALLOWED_ATTRIBUTES = {"display", "stretchy", "width", "fence", "form"}


def convert_tex_to_mathml(tex: str) -> Markup:
    """Return `tex` as sanitized MathML, or as escaped code if it cannot be parsed."""
    from latex2mathml.converter import convert_to_element

    try:
        return _serialize_element(convert_to_element(tex, display="block"))
    except Exception:  # the converter's errors share no base class
        return Markup("<code>{}</code>").format(tex)


def _serialize_element(element: Element) -> Markup:
    """Return `element` as markup that contains only allowed tags and attributes."""
    tag = element.tag if element.tag in _ALLOWED_TAGS else "mrow"
    attributes = Markup().join(
        Markup(' {}="{}"').format(name, value)
        for name, value in element.attrib.items()
        if name in _ALLOWED_ATTRIBUTES
    )
    content = Markup().join([unescape(element.text or ""), *map(_serialize_element, element)])
    return Markup("<{0}{1}>{2}</{0}>").format(tag, attributes, content)
