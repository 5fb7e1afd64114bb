"""Explanations of free text on the Hallmarks of Cancer, against SHAP, Captum and shapiq."""
