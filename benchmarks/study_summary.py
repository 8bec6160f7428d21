"""A resampling study's means for PC1 in the test samples, as a Markdown table.

python benchmarks/study_summary.py OUTPUT_DIR NAME
"""

import sys

import pandas as pd


def main(folder, name):
    correlations, confounding, areas = (
        pd.read_csv(f"{folder}/desc-{name}_study{part}.tsv", sep="\t")
        for part in ("correlations", "confounding", "auc")
    )
    tested = correlations.query("sample == 'test' and component == 'PC1'")
    table = tested.pivot_table("partial_r", "method", "variable", sort=False)
    table["AUC"] = areas.groupby("method")["auc"].mean()
    print(f"| Method | {' | '.join(table.columns)} |\n|{'---|' * (len(table.columns) + 1)}")
    for method, figures in table.iterrows():
        print(f"| {method} | {' | '.join(f'{figure:.3f}' for figure in figures)} |")
    print("\nThe outcome's correlation with each term:")
    print(confounding.pivot_table("r", "sample", "variable", sort=False).round(2))


if __name__ == "__main__":
    main(*sys.argv[1:])
