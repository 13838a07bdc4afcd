// Package recipes reads recipes, which say what an image should hold, and
// reads and writes locks, which say exactly what it does hold.
package recipes

import (
	"cmp"
	"path/filepath"
)

// DefaultIndex stands, as an Index's URL, for the user's own default index.
const DefaultIndex = "default"

// Recipe is a recipe file together with the requirements files that it names.
type Recipe struct {
	Path       string
	Name       string
	Repository string
	Suffix     string
	Inputs
	Settings

	places map[string]string
}

// Inputs are the parts of a recipe that decide the pins. A change to them makes the lock stale.
type Inputs struct {
	// Each version is a range, or empty when the recipe does not name it.
	CUDA   string `json:"cuda,omitempty"`
	Python string `json:"python,omitempty"`
	Torch  string `json:"torch,omitempty"`
	CuPy   string `json:"cupy,omitempty"`
	NCCL   string `json:"nccl,omitempty"`
	// TorchVariant, such as cu118, is set when a requirements file names one of PyTorch's indexes.
	TorchVariant string        `json:"torch_variant,omitempty"`
	Base         BaseChoice    `json:"base,omitzero"`
	Apt          []string      `json:"apt,omitempty"`
	Requirements []Requirement `json:"requirements,omitempty"`
	Prereleases  bool          `json:"prereleases,omitempty"`
	// Indexes are searched in order. Empty means none at all.
	Indexes []Index `json:"indexes,omitempty"`
	// FindLinks are URLs, or folders relative to the recipe's.
	FindLinks []string `json:"find_links,omitempty"`
}

// BaseChoice is either a custom image or wishes about the nvidia/cuda one.
type BaseChoice struct {
	Image  string `json:"image,omitempty"`
	Flavor string `json:"flavor,omitempty"`
	OS     string `json:"os,omitempty"`
	CuDNN  bool   `json:"cudnn,omitempty"`
}

// Index is a Python package index.
type Index struct {
	Name string `json:"name,omitempty"`
	URL  string `json:"url"` // may hold credentials and ${VARIABLES}
	// Packages, when set, come from this index alone, and nothing else does.
	Packages []string `json:"packages,omitempty"`
}

// Requirement is one entry of pip, or one line of a requirements file.
type Requirement struct {
	Name      string `json:"name"` // normalised as in PEP 503
	Extras    string `json:"extras,omitempty"`
	Specifier string `json:"specifier,omitempty"`
	Marker    string `json:"marker,omitempty"`
	// Wheel is the URL of a wheel, or its path relative to the recipe's folder.
	Wheel string `json:"wheel,omitempty"`
	// SHA256 lists the only files that may be chosen.
	SHA256 []string `json:"sha256,omitempty"`
	// Constraint is set when the line limits a package without asking for it.
	Constraint bool   `json:"constraint,omitempty"`
	Where      string `json:"-"` // FILE:LINE:COLUMN
}

// Dir is the folder that the recipe's paths are relative to.
func (r *Recipe) Dir() string { return filepath.Dir(r.Path) }

// Where is the FILE:LINE:COLUMN of a key's value, such as "base.os", or of the file's start if it is absent.
func (r *Recipe) Where(key string) string { return cmp.Or(r.places[key], r.Path+":1:1") }
