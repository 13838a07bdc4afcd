package recipes

// LockVersion is the lock format that this release writes.
const LockVersion = 1

const (
	// VenvPath is the virtual environment in every image.
	VenvPath = "/opt/venv"
	// ImageLockPath is where an image carries its own lock, as a Lock of one image.
	ImageLockPath = VenvPath + "/imgsmith.lock"
)

// Lock pins everything that a recipe leaves open. It holds no credential, no
// download address and no absolute local path, so it is valid behind any mirror.
type Lock struct {
	Version int     `json:"version"`
	Images  []Image `json:"images"`
}

// Image is all that is needed to build, verify and name one image.
type Image struct {
	// Inputs is a digest of the parts of the recipe that decide the pins.
	Inputs   string `json:"inputs"`
	Platform string `json:"platform"`
	Tuple    Tuple  `json:"tuple"`
	// Tag is the moving tuple tag that the image gets once it is blessed.
	Tag string `json:"tag"`
	// MinDriver is the oldest NVIDIA driver that can run the image.
	MinDriver string `json:"min_driver,omitempty"`
	Base      Base   `json:"base"`
	// Interpreter is the Python, in the base or from Apt, that the virtual environment is made with.
	Interpreter string `json:"interpreter"`
	// Apt lists the system packages to install. When it is empty apt is not run.
	Apt []string `json:"apt,omitempty"`
	// AptRefreshed is the time of the last "lock --upgrade". When it is set apt
	// also upgrades the base's packages, again whenever it changes.
	AptRefreshed string    `json:"apt_refreshed,omitempty"`
	Packages     []Package `json:"packages,omitempty"`
	Settings
}

// Base is the image that the build starts from.
type Base struct {
	// Image is the reference as the recipe or the solver named it, never a mirror's.
	Image string `json:"image"`
	// Digest is that of the manifest for the image's platform.
	Digest string `json:"digest"`
	// Flavor is base, runtime or devel for nvidia/cuda, and empty for a custom image.
	Flavor string `json:"flavor,omitempty"`
	// Glibc decides which manylinux wheels fit.
	Glibc string `json:"glibc"`
}

// Package is one wheel.
type Package struct {
	Name    string `json:"name"` // normalised as in PEP 503
	Version string `json:"version"`
	File    string `json:"file"`
	SHA256  string `json:"sha256"`
	Size    int64  `json:"size,omitempty"` // 0 when the index does not say
	// Requested is set when the recipe names the package, rather than another package.
	Requested bool `json:"requested,omitempty"`
}
