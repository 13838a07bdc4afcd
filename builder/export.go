package builder

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/buildkit/client/llb"
	"github.com/moby/buildkit/solver/pb"

	"github.com/imgsmith/imgsmith/internal/cache"
	"github.com/imgsmith/imgsmith/internal/registry"
	"github.com/imgsmith/imgsmith/recipes"
)

// LLB is the graph of the whole image, as a JSON list of operations with each one's inputs before it.
// The graph names the base and the wheels' layers by digest, so they are brought into the cache. It needs no Options.BuildKit.
func LLB(ctx context.Context, lock recipes.Image, options Options) (json.RawMessage, error) {
	b, err := newBuild(ctx, lock, options)
	if err != nil {
		return nil, err
	}
	defer b.solver.Close()
	if err := b.spliceWheels(ctx); err != nil {
		return nil, err
	}
	b.graph.site, b.graph.contextID = site{}, contextName // nothing of this machine, and the same every time
	definition, err := b.graph.whole(b.wheels, b.ownLock).Marshal(ctx, llb.LinuxAmd64)
	if err != nil {
		return nil, err
	}
	type operation struct {
		Digest string `json:"digest"`
		Op     *pb.Op `json:"op"`
	}
	var operations []operation
	for _, data := range definition.Def {
		digest, _, _ := v1.SHA256(strings.NewReader(string(data))) // reading from memory cannot fail
		op := new(pb.Op)
		if err := op.Unmarshal(data); err != nil {
			return nil, err
		}
		operations = append(operations, operation{digest.String(), op})
	}
	return json.Marshal(operations)
}

// surroundings reads what an image's configuration depends on beside the lock: the base's
// configuration, and the folders of NVIDIA's wheels. It fetches no other layer or wheel.
func surroundings(ctx context.Context, lock recipes.Image, options Options) (base v1.Config, libraries []string, err error) {
	lock.Packages = slices.DeleteFunc(slices.Clone(lock.Packages), func(p recipes.Package) bool {
		return p.Source != nil || !strings.HasPrefix(p.Name, "nvidia-")
	})
	b := &build{graph: graph{lock: lock}}
	if b.store, err = cache.Open(options.CacheDir); err != nil {
		return base, nil, err
	}
	config, err := baseConfig(ctx, b.store, lock)
	if err != nil {
		return base, nil, err
	}
	platform, err := v1.ParsePlatform(lock.Platform)
	if err == nil {
		err = b.planWheels(ctx, *platform, options)
	}
	if err == nil {
		err = b.spliceWheels(ctx)
	}
	return config.Config, libraryFolders(b.wheels), err
}

func baseConfig(ctx context.Context, store *cache.Cache, lock recipes.Image) (*v1.ConfigFile, error) {
	var image v1.Image
	named, err := name.ParseReference(lock.Base.Image)
	if digest, _ := v1.NewHash(lock.Base.Digest); store.HasImage(digest) {
		image, err = store.Image(digest)
	} else if err == nil {
		image, err = registry.Image(ctx, named.Context().Digest(lock.Base.Digest).String(), lock.Platform)
	}
	if err != nil {
		return nil, err
	}
	return image.ConfigFile()
}
