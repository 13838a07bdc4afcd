package main

import (
	"context"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/imgsmith/imgsmith/internal/pipeline"
	"github.com/imgsmith/imgsmith/internal/progress"
	"github.com/imgsmith/imgsmith/recipes/solve"
)

func newPlan(out *console) *cobra.Command {
	return &cobra.Command{
		Use:   "plan [RECIPE]",
		Short: "Show which versions a recipe comes to, and why",
		Long: `Plan solves the recipe from built-in facts. It needs no network and writes nothing.

RECIPE defaults to recipe.yaml.`,
		Example: `  imgsmith plan
  imgsmith plan train.yaml --format json | jq -r '.images[0].tag'`,
		Args: cobra.MaximumNArgs(1),
		RunE: out.action(func(_ context.Context, arguments []string) error {
			recipe, err := pipeline.LoadRecipe(recipePath(arguments))
			if err != nil {
				return err
			}
			plan, err := solve.Solve(recipe)
			if err != nil {
				return err
			}
			if out.wantsJSON() {
				return out.printJSON(newDocument([]*solve.Plan{plan}, nil))
			}
			return printPlan(out.stdout, plan)
		}),
	}
}

func printPlan(w io.Writer, plan *solve.Plan) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	tuple := plan.Tuple
	for _, row := range [][2]string{
		{"tag", plan.Tag}, {"base", plan.Base}, {"cuda", tuple.CUDA}, {"python", tuple.Python}, {"torch", tuple.Torch},
		{"cupy", tuple.CuPy}, {"tensorflow", tuple.TensorFlow}, {"nccl", tuple.NCCL}, {"cudnn", tuple.CuDNN}, {"os", tuple.OS}, {"min driver", plan.MinDriver},
	} {
		if row[1] != "" {
			fmt.Fprintf(table, "%s\t%s\n", row[0], row[1])
		}
	}
	fmt.Fprintln(table)
	for _, note := range plan.Notes {
		fmt.Fprintln(table, "-", progress.Printable(note))
	}
	return table.Flush()
}
