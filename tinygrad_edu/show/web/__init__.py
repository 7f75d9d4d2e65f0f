"""Interactive pages: each is one offline file, which a notebook can also show inline."""

from .assembly import Json, document, for_notebook, fragment
