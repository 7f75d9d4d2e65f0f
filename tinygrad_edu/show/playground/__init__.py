"""A web page in which a model trains live. Its JavaScript is in show/web/playground."""

from .page import Playground, playground
