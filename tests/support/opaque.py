"""Views of a model that hide its structure."""


class Decisions:
    """Shows nothing of a model but its decisions."""

    def __init__(self, model):
        self.classes_ = model.classes_
        self.predict = lambda X: model.predict(X)


class Probabilities(Decisions):
    def __init__(self, model):
        super().__init__(model)
        self.predict_proba = lambda X: model.predict_proba(X)
