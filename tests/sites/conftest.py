import pandas as pd
import pytest

SMALL = ("--reads", 120_000, "--genes", 80, "--cells", 100)


def table(path):
    return pd.read_csv(path, sep="\t", dtype={"chrom": str})


@pytest.fixture(scope="session")
def experiment(sclapa, tmp_path_factory):
    folder = tmp_path_factory.mktemp("experiment")
    sclapa("simulate", *SMALL, "--seed", 11, "-o", folder)
    return folder


@pytest.fixture(scope="session")
def references(experiment):
    return "--genome", experiment / "genome.fa", "--gtf", experiment / "genes.gtf"


@pytest.fixture(scope="session")
def called(sclapa, experiment, references, tmp_path_factory):
    folder = tmp_path_factory.mktemp("called")
    sclapa("call-pa", experiment / "reads.bam", *references, "-o", folder)
    return folder
