"""Sphinx's settings for the API reference, which is made from the docstrings."""

project = "reweigh"
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "code"
autodoc_default_options = {"members": True, "inherited-members": "BaseEstimator,BaseException"}
autodoc_typehints = "none"  # the docstrings give the types, with their shapes
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_preprocess_types = True
strip_signature_backslash = True  # or the last _ of a name such as `classes_` would make a link
suppress_warnings = ["ref.ref", "ref.term"]  # inherited docstrings link to scikit-learn's pages
