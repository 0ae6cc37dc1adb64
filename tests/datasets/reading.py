"""Opening a made-up data set as a run would."""

from harness.data.opening import read_pool, read_test_pool
from harness.data.split import UNLABELLED, make_split
from harness.recipe import load_recipe


def run_on(name, root, **dataset):
    return load_recipe({"dataset": {"name": name, "root": str(root), **dataset}}).runs[0]


def pool_of(name, root, test=False, **dataset):
    return (read_test_pool if test else read_pool)(run_on(name, root, **dataset))


def split_of(name, root, **dataset):
    run = run_on(name, root, **dataset)
    return make_split(read_pool(run), run.dataset, run.split_seed)


def listing(pool):
    """Each image's file name and class name, in pool order."""
    names = (pool.images.name(index).rpartition("/")[2] for index in range(len(pool.labels)))
    return [(name, pool.class_names[label]) for name, label in zip(names, pool.labels, strict=True)]


def labelled_rows(split):
    return sorted(split.file_order[split.training.labels != UNLABELLED].tolist())
