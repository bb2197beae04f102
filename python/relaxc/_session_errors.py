"""ONNX Runtime's exception classes. Each is a `relaxc.Error` too."""

import re

from ._core import Error


class Fail(Error):
    """Any failure to build or run that has no class of its own."""


class InvalidArgument(Error):
    """A name, type, shape or index that does not fit the model."""


class InvalidGraph(Error):
    """The model has an operator that relaxc does not know."""


class InvalidProtobuf(Error):
    """The file is not a model."""


class NoSuchFile(Error):
    """The model's file cannot be opened."""


class NotImplemented(Error):
    """Something that ONNX allows, and relaxc does not support."""


class BadFeed(InvalidArgument, ValueError):
    """Missing or unknown names. For missing ones, ONNX Runtime raises a ValueError."""


def of_building(error: Error) -> Error:
    message = str(error)
    if "unsupported operator" in message:
        return InvalidGraph(message)
    return (NotImplemented if "not supported" in message else Fail)(message)


def of_running(error: Error) -> Error:
    """A failure within the model names its node. Of those, only a bad index is the caller's."""
    message = str(error)
    is_failure = re.search(r"node '|terminate|out of memory", message)
    is_argument = not is_failure or re.search(r"\bind(ex|ices)\b", message)
    return (InvalidArgument if is_argument else Fail)(message)
