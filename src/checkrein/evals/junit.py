"""An eval as JUnit XML: a suite for each side, and a test for each trial."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from checkrein.evals.report import Score

_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def to_junit(name: str, sides: Sequence[Sequence[Score]], repeat: int) -> str:
    root = Element("testsuites", name=name)
    for scores in sides:
        suite = SubElement(root, "testsuite", name=f"{name} ({scores[0].variant})", tests=str(len(scores)))
        for one in scores:
            title = one.case if repeat == 1 else f"{one.case} [{one.trial}]"
            test = SubElement(suite, "testcase", classname=f"{one.on} ({one.variant})", name=title)
            if not one.passed:
                kind = "failure" if one.finished and not one.crashed else "error"
                lines = [*one.failures, *([f"checkrein show {one.run}"] if one.run else [])]
                SubElement(test, kind, message=one.failures[0]).text = "\n".join(lines)
        for kind in ("failure", "error"):
            suite.set(f"{kind}s", str(len(suite.findall(f"*/{kind}"))))
    indent(root)
    return _NOT_XML.sub("\ufffd", tostring(root, encoding="unicode")) + "\n"
