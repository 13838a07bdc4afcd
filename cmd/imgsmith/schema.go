package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/imgsmith/imgsmith/recipes/convert"
)

func newSchema(out *console) *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of a recipe, for editors",
		Long: `Schema prints the JSON Schema that gives an editor completion for recipes. Save it, and
start each recipe with this line:

  # yaml-language-server: $schema=recipe.schema.json`,
		Example: `  imgsmith schema > recipe.schema.json`,
		Args:    cobra.NoArgs,
		RunE: out.action(func(context.Context, []string) error {
			text, err := convert.Schema()
			if err == nil {
				_, err = out.stdout.Write(text)
			}
			return err
		}),
	}
}
