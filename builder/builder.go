// Package builder makes the image that a lock describes.
//
// The lock becomes an LLB graph of the whole image, but BuildKit carries only the bytes
// that it changes. Wheels are spliced into layers here, while they download; BuildKit
// runs apt, makes the virtual environment and compiles the bytecode; and one manifest is
// written from the base's layers, the spliced ones and BuildKit's.
package builder

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"io"
	"maps"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/buildkit/client"

	"github.com/imgsmith/imgsmith/builder/wheel"
	"github.com/imgsmith/imgsmith/internal/buildkit"
	"github.com/imgsmith/imgsmith/internal/cache"
	"github.com/imgsmith/imgsmith/internal/fault"
	"github.com/imgsmith/imgsmith/recipes"
)

// Locator says where locked files are today: an absolute path or a URL for each SHA-256, and a folder for each
// commit. It is asked for wheels, for sources and their tools, and for a standalone Python as a nameless package.
type Locator func(ctx context.Context, packages []recipes.Package) (map[string]string, error)

// Options are what a build needs beside the lock.
type Options struct {
	BuildKit *client.Client
	Locate   Locator
	// ContextDir is the folder that copied files are relative to.
	ContextDir string
	// Secrets are the values of the lock's secrets, by ID. SecretFiles are the files that they
	// came from, which BuildKit is not given as part of any folder.
	Secrets     map[string][]byte
	SecretFiles []string
	// RecipeFiles are left out of source folders, so that a change to them rebuilds no wheel.
	RecipeFiles []string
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
	platform   v1.Platform
	groups     []group
	secrets    map[string][]byte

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
	b.platform, b.graph.ignored = *platform, append(b.graph.ignored, patternsFor(options.ContextDir, options.SecretFiles)...)
	if b.store, err = cache.Open(options.CacheDir); err != nil {
		return nil, err
	}
	if err := b.readBase(ctx, options.CacheDir); err != nil {
		return nil, err
	}
	if err := b.planWheels(ctx, *platform, options); err != nil {
		return nil, err
	}
	if python := lock.Python; python.File != "" {
		if b.graph.python, err = b.fileLayer(ctx, recipes.Package{File: python.File, SHA256: python.SHA256}, options.Locate); err != nil {
			return nil, err
		}
	}
	if err := b.storeOwnLock(); err != nil {
		return nil, err
	}
	return b, b.openSolver(options)
}

func (b *build) openSolver(options Options) (err error) {
	session := buildkit.Session{Platform: b.platform, Secrets: b.graph.site.secrets}
	if len(b.graph.lock.Run) > 0 && options.BuildKit != nil {
		if err := b.takeSecrets(options.Secrets); err != nil {
			return err
		}
		session.SSH = b.graph.lock.SSH
	}
	session.Hidden = slices.AppendSeq(b.graph.site.credentials(), maps.Values(b.secrets))
	if options.ContextDir != "" || len(b.graph.lock.Copy) > 0 {
		session.Folders = map[string]string{contextName: options.ContextDir}
	}
	b.solver, err = buildkit.NewSolver(options.BuildKit, b.store, session)
	return err
}

// fileLayer is a layer that holds just one locked archive, for a step to mount.
func (b *build) fileLayer(ctx context.Context, archive recipes.Package, locate Locator) (layer, error) {
	var made layer
	key := "file layer " + archive.File + " " + archive.SHA256
	if b.store.Recall(key, &made) && made.isStored(b.store) {
		return made, nil
	}
	fetcher, err := newFetcher(ctx, b.store, []recipes.Package{archive}, locate)
	if err != nil {
		return made, err
	}
	size, err := fetcher.fetchedSize(ctx, archive)
	if err != nil {
		return made, err
	}
	made, err = storeFileLayer(b.store, b.platform, "", []*tar.Header{fileHeader(archive.File, size)}, func(w io.Writer) error {
		return copyFile(w, b.store.BlobPath(digestOf(archive)))
	})
	if err != nil {
		return made, err
	}
	return made, b.store.Remember(key, made)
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
	budget, err := groupBudget(len(b.base)+optionalLayers(lock), len(lock.Run))
	if err != nil {
		return err
	}
	packages, err := buildSources(ctx, b.store, lock, options)
	if err != nil {
		return err
	}
	b.graph.lock.Packages = slices.Clone(lock.Packages)
	for i, p := range packages {
		b.graph.lock.Packages[i].Version = p.Version
	}
	fetcher, err := newFetcher(ctx, b.store, packages, options.Locate)
	if err != nil {
		return err
	}
	if packages, err = fetcher.sized(ctx, packages); err != nil {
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
