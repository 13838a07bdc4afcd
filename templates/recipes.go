// Package templates embeds the starter recipes and the report page.
package templates

import "embed"

// Recipes holds the starter recipes, in the folder recipes. The first line of each is a comment that describes it.
//
//go:embed recipes
var Recipes embed.FS
