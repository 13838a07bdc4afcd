package recipes

import "errors"

// Load reads a recipe.
func Load(path string) (*Recipe, error) { return nil, errors.ErrUnsupported }
