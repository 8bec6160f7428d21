"""From phenotype tables to the sample: who is included, and how each term is coded."""

from pedecure.dataset.phenotypes.sample import Phenotypes, Sample, load_phenotypes

__all__ = ["Phenotypes", "Sample", "load_phenotypes"]
