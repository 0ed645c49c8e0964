"""Sphinx settings. The build runs no snippet and needs no network."""

import functools
import importlib.metadata
import inspect

import quimb_att as att
from quimb_att.gtn.classifier import GTNClassifier
from quimb_att.interop.guards import GuardedVector

project = "quimb_att"
release = importlib.metadata.version("quimb-att")

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "py:obj"

html_theme = "furo"
html_title = project
html_show_copyright = False

# Alerts and links to headings are written as GitHub reads them.
myst_enable_extensions = ["alert"]
myst_heading_anchors = 3

autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"
# Keep the underscore of `model_`, and the straight quotes of an option's values.
strip_signature_backslash = True
smartquotes_action = "De"

# Some file systems cannot hold both RBM.html and rbm.html.
autosummary_filename_map = {"quimb_att.gtn.rbm": "quimb_att.gtn.rbm-function"}


def own_members(cls):
    """The public members that this package, not quimb, torch or sklearn, gives a class.

    The guards only wrap or refuse quimb's methods, and quimb.md lists those.
    """
    found = {"methods": [], "properties": [], "in_place": []}
    for name in dir(cls):
        owner = next((base for base in cls.__mro__ if name in vars(base)), object)
        ours = owner.__module__.startswith("quimb_att.") and owner is not GuardedVector
        if name.startswith("_") or not ours:
            continue
        member = vars(owner)[name]
        if isinstance(member, functools.partialmethod):
            found["in_place"].append(name)
        elif isinstance(member, property | functools.cached_property):
            found["properties"].append(name)
        elif inspect.isfunction(getattr(member, "__func__", member)):
            found["methods"].append(name)
    return found


def classes():
    """Each class of the reference, by the name under which it is listed."""
    yield "quimb_att.gtn.classifier.GTNClassifier", GTNClassifier
    modules = [(att, att._ESTIMATORS), (att.gtn, att.gtn._LAZY)]
    modules += [(att.search, ()), (att.synthesis, ())]
    for module, lazy in modules:
        for name in [*module.__all__, *lazy]:
            if inspect.isclass(value := getattr(module, name)):
                yield f"{module.__name__}.{name}", value


autosummary_context = {"own": {name: own_members(cls) for name, cls in classes()}}
