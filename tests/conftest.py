import matplotlib
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
