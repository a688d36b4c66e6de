"""What is known of each library's models.

A file named `<package>.py` or `<package>_<topic>.py` is imported when an object of that package
first appears. It registers a `ClassifierAdapter`, `WrapperAdapter` or `StepAdapter` for each class.
"""
