package main

import (
	"context"
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/imgsmith/imgsmith/internal/starter"
)

func newInit(out *console) *cobra.Command {
	var list bool
	var file string
	command := &cobra.Command{
		Use:   "init [TEMPLATE]",
		Short: "Write a starter recipe",
		Long: `Init writes a recipe from a template, and prints its path. It never overwrites a file.

Unless the template is for certain machines, its targets are the GPUs and the driver that
nvidia-smi finds here. TEMPLATE defaults to ` + starter.Default + `.`,
		Example: `  imgsmith init
  imgsmith init --list
  imgsmith init multi-gpu --output train.yaml`,
		Args: cobra.MaximumNArgs(1),
		RunE: out.action(func(ctx context.Context, arguments []string) error {
			if list {
				return printTemplates(out)
			}
			template := append(arguments, starter.Default)[0]
			if _, err := withProgress(ctx, out, func(ctx context.Context) (any, error) { return nil, starter.Write(ctx, template, file) }); err != nil {
				return err
			}
			if out.wantsJSON() {
				return out.printJSON(map[string]any{"schema": schema, "recipe": file, "template": template})
			}
			_, err := fmt.Fprintln(out.stdout, file)
			return err
		}),
	}
	command.Flags().BoolVar(&list, "list", false, "name the templates, and write nothing")
	command.Flags().StringVarP(&file, "output", "o", recipePath(nil), "write the recipe to `FILE`")
	return command
}

func printTemplates(out *console) error {
	if out.wantsJSON() {
		return out.printJSON(map[string]any{"schema": schema, "templates": starter.Templates()})
	}
	table := tabwriter.NewWriter(out.stdout, 0, 0, 2, ' ', 0)
	for _, template := range starter.Templates() {
		fmt.Fprintf(table, "%s\t%s\n", template.Name, template.Description)
	}
	return table.Flush()
}
