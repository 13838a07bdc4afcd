// Package builder makes the image that a lock describes.
//
// The lock becomes an LLB graph of the whole image, but BuildKit carries only the bytes
// that it changes. Wheels are spliced into layers here, while they download; BuildKit
// runs apt, makes the virtual environment and compiles the bytecode; and one manifest is
// written from the base's layers, the spliced ones and BuildKit's.
package builder

import (
	"context"
	"crypto/rand"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/buildkit/client"

	"github.com/imgsmith/imgsmith/builder/wheel"
	"github.com/imgsmith/imgsmith/internal/buildkit"
	"github.com/imgsmith/imgsmith/internal/cache"
	"github.com/imgsmith/imgsmith/internal/fault"
	"github.com/imgsmith/imgsmith/recipes"
)

// Locator says where locked wheels are today: an absolute path or a URL for each SHA-256.
type Locator func(ctx context.Context, packages []recipes.Package) (map[string]string, error)

// Options are what a build needs beside the lock.
type Options struct {
	BuildKit *client.Client
	Locate   Locator
	// ContextDir is the folder that copied files are relative to.
	ContextDir string
	// CacheDir holds downloads and layers. Empty means IMGSMITH_CACHE, else the user's cache folder.
	CacheDir string
	// Recompress writes each wheel layer as one gzip stream: slower, for readers that stop after the first.
	Recompress bool
}

// Build makes the image. The result is frozen in the cache, so every later read gives the same digest.
func Build(ctx context.Context, lock recipes.Image, options Options) (v1.Image, error) {
	b, err := newBuild(ctx, lock, options)
	if err != nil {
		return nil, err
	}
	defer b.solver.Close()
	if err := b.makeLayers(ctx); err != nil {
		return nil, err
	}
	return b.assemble()
}

// build is one run of Build.
type build struct {
	graph      graph
	store      *cache.Cache
	solver     *buildkit.Solver
	splicer    *splicer
	baseConfig *v1.ConfigFile
	groups     []group

	// The layers, from the bottom up. wheels and bytecode have an entry for each group.
	base, system []layer
	wheels       []wheelLayers
	bytecode     [][]layer
	ownFiles     []layer
	run          []layer
	ownLock      layer
}

func newBuild(ctx context.Context, lock recipes.Image, options Options) (*build, error) {
	b := &build{graph: graph{lock: lock, site: currentSite(), contextID: rand.Text()}}
	platform, err := v1.ParsePlatform(lock.Platform)
	if err != nil {
		return nil, fault.Usage("the lock's platform is not valid: %w", err)
	}
	if b.graph.ignored, err = readContext(options.ContextDir, lock.Copy); err != nil {
		return nil, err
	}
	if b.store, err = cache.Open(options.CacheDir); err != nil {
		return nil, err
	}
	if err := b.readBase(ctx, options.CacheDir); err != nil {
		return nil, err
	}
	if err := b.planWheels(ctx, *platform, options); err != nil {
		return nil, err
	}
	if b.ownLock, err = storeLockLayer(b.store, *platform, lock); err != nil {
		return nil, err
	}
	session := buildkit.Session{Platform: *platform, Secrets: b.graph.site.secrets}
	if len(lock.Copy) > 0 {
		session.Folders = map[string]string{contextName: options.ContextDir}
	}
	b.solver, err = buildkit.NewSolver(options.BuildKit, b.store, session)
	return b, err
}

func (b *build) readBase(ctx context.Context, cacheDir string) error {
	base, err := Base(ctx, b.graph.lock, cacheDir)
	if err != nil {
		return err
	}
	if b.baseConfig, err = base.ConfigFile(); err != nil {
		return err
	}
	b.graph.base = b.baseConfig.Config
	b.base, err = layersOf(base, "")
	return err
}

func (b *build) planWheels(ctx context.Context, platform v1.Platform, options Options) error {
	lock := b.graph.lock
	budget, err := groupBudget(len(b.base), len(lock.Run))
	if err != nil {
		return err
	}
	fetcher, err := newFetcher(ctx, b.store, lock.Packages, options.Locate)
	if err != nil {
		return err
	}
	packages, err := fetcher.sized(ctx, lock.Packages)
	if err != nil {
		return err
	}
	b.groups = groupWheels(packages, budget)
	b.splicer = newSplicer(b.store, fetcher, platform, wheel.Options{Python: lock.Tuple.Python, Recompress: options.Recompress})
	return nil
}

// assemble writes the one config and manifest.
func (b *build) assemble() (v1.Image, error) {
	own := slices.Clone(b.system)
	for i, group := range b.wheels {
		own = append(append(own, group.Files), b.bytecode[i]...)
	}
	own = slices.Concat(own, b.ownFiles, b.run, []layer{b.ownLock})

	// The creation time stays the base's, so that an unchanged build keeps its digest.
	config := v1.ConfigFile{
		Architecture: b.baseConfig.Architecture, OS: b.baseConfig.OS, Variant: b.baseConfig.Variant, Created: b.baseConfig.Created,
		Config:  imageConfig(b.graph.lock, b.graph.base, libraryFolders(b.wheels)),
		History: slices.Clone(b.baseConfig.History),
	}
	if len(config.History) == 0 { // tools expect an entry for every layer, or none at all
		config.History = make([]v1.History, len(b.base))
	}
	for _, l := range own {
		config.History = append(config.History, v1.History{Created: config.Created, CreatedBy: "imgsmith: " + l.Comment})
	}
	digest, err := storeImage(b.store, config, slices.Concat(b.base, own))
	if err != nil {
		return nil, err
	}
	return b.store.Image(digest)
}
