"""What the benchmarks of a fit share. The underscore keeps asv from running the base itself."""


class _Fit:
    timeout = 600

    def prepare(self, model, X, y=None):
        self.model, self.X, self.y = model.fit(X, y), X, y  # the first fit compiles

    def time_fit(self, *_):
        self.model.fit(self.X, self.y)

    def peakmem_fit(self, *_):
        self.model.fit(self.X, self.y)
