package builder

import (
	"encoding/json"
	"maps"
	"path"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgsmith/imgsmith/recipes"
)

// imageConfig is the base's configuration with the recipe's settings applied as a Dockerfile would.
func imageConfig(lock recipes.Image, base v1.Config, wheelLibraries []string) v1.Config {
	config := base
	config.Env = imageEnv(lock, base, wheelLibraries)
	config.Labels = imageLabels(lock, base)
	if lock.Workdir != "" {
		config.WorkingDir = workdir(lock, base)
	}
	if lock.User.Name != "" {
		config.User = lock.User.Name
	}
	if lock.Entrypoint != nil {
		// The base's command was meant for the base's entry point.
		config.Entrypoint, config.Cmd = slices.Clone(lock.Entrypoint), nil
	}
	if lock.Cmd != nil {
		config.Cmd = slices.Clone(lock.Cmd)
	}
	return config
}

func workdir(lock recipes.Image, base v1.Config) string {
	if path.IsAbs(lock.Workdir) {
		return path.Clean(lock.Workdir)
	}
	return path.Join("/", base.WorkingDir, lock.Workdir)
}

func imageLabels(lock recipes.Image, base v1.Config) map[string]string {
	tuple, _ := json.Marshal(lock.Tuple) // a struct of strings always encodes
	labels := map[string]string{}
	maps.Copy(labels, base.Labels)
	delete(labels, "org.opencontainers.image.ref.name") // names the base, not this image
	maps.Copy(labels, map[string]string{
		"org.opencontainers.image.version":     lock.Tag,
		"org.opencontainers.image.base.name":   lock.Base.Image,
		"org.opencontainers.image.base.digest": lock.Base.Digest,
		"imgsmith.tuple":                       string(tuple),
		"imgsmith.lock":                        recipes.ImageLockPath,
	})
	maps.Copy(labels, lock.Labels)
	return labels
}
