package builder

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/imgsmith/imgsmith/builder/wheel"
	"github.com/imgsmith/imgsmith/internal/cache"
	"github.com/imgsmith/imgsmith/internal/progress"
	"github.com/imgsmith/imgsmith/recipes"
)

// maxSplices bounds memory on machines with many cores.
const maxSplices = 16

// wheelLayers is what is made of one group of wheels, and remembered in the cache.
type wheelLayers struct {
	name     string
	Files    layer
	Contents []wheel.File
	// Sources holds only the .py files, for the bytecode step. It is zero when there is nothing to compile.
	Sources layer `json:",omitzero"`
}

func (w wheelLayers) hasSources() bool { return w.Sources.Carrier != v1.Hash{} }

// splicer turns groups of wheels into layers, each as soon as its own wheels have arrived.
type splicer struct {
	store    *cache.Cache
	fetcher  *fetcher
	platform v1.Platform
	options  wheel.Options
	cores    *semaphore.Weighted
}

func newSplicer(store *cache.Cache, fetcher *fetcher, platform v1.Platform, options wheel.Options) *splicer {
	return &splicer{store, fetcher, platform, options, semaphore.NewWeighted(int64(min(runtime.GOMAXPROCS(0), maxSplices)))}
}

func (s *splicer) layers(ctx context.Context, group group) (wheelLayers, error) {
	made, key := wheelLayers{name: group.name}, s.key(group)
	if s.store.Recall(key, &made) && made.Files.isStored(s.store) && (!made.hasSources() || made.Sources.isStored(s.store)) {
		return made, nil
	}
	wheels, err := s.download(ctx, group.packages)
	if err != nil {
		return made, err
	}
	if err := s.cores.Acquire(ctx, 1); err != nil {
		return made, err
	}
	defer s.cores.Release(1)
	task := progress.Start(ctx, "splice "+group.name, 0)
	made, err = s.splice(ctx, group, wheels)
	task.End(err)
	if err != nil {
		return made, err
	}
	return made, s.store.Remember(key, made)
}

// key names everything that the layers' bytes depend on.
func (s *splicer) key(group group) string {
	key := fmt.Sprintf("wheel layers %v %+v %s", wheel.Format, s.options, s.platform)
	for _, p := range group.packages {
		key += " " + p.File + " " + p.SHA256
	}
	return key
}

func (s *splicer) download(ctx context.Context, packages []recipes.Package) ([]wheel.Wheel, error) {
	wheels := make([]wheel.Wheel, len(packages))
	downloads, ctx := errgroup.WithContext(ctx)
	for i, p := range packages {
		downloads.Go(func() (err error) {
			wheels[i].Name = p.File
			wheels[i].Path, err = s.fetcher.fetch(ctx, p)
			return err
		})
	}
	return wheels, downloads.Wait()
}

func (s *splicer) splice(ctx context.Context, group group, wheels []wheel.Wheel) (wheelLayers, error) {
	var pins []string
	for _, p := range group.packages {
		pins = append(pins, p.Name+"=="+p.Version)
	}
	made := wheelLayers{name: group.name}
	var contents wheel.Contents
	var err error
	made.Files, err = storeLayer(s.store, s.platform, strings.Join(pins, " "), func(w io.Writer) (string, error) {
		contents, err = wheel.Splice(ctx, w, wheels, s.options)
		return contents.DiffID, err
	})
	made.Contents = contents.Files
	if err != nil || contents.SourceBytes == 0 {
		return made, err
	}
	made.Sources, err = storeLayer(s.store, s.platform, "", func(w io.Writer) (string, error) {
		sources, err := wheel.Sources(ctx, w, wheels, s.options)
		return sources.DiffID, err
	})
	return made, err
}

// noteConflicts tells of files whose content depends on the order of the layers.
func noteConflicts(ctx context.Context, wheels []wheelLayers) {
	var files []wheel.File
	for _, group := range wheels {
		files = append(files, group.Contents...)
	}
	paths, order := map[string][]string{}, []string{}
	for _, conflict := range wheel.Conflicts(files) {
		rivals := strings.Join(conflict.Wheels, " and ")
		if paths[rivals] == nil {
			order = append(order, rivals)
		}
		paths[rivals] = append(paths[rivals], conflict.Path)
	}
	for _, rivals := range order {
		progress.Note(ctx, "warning: %s write different bytes to %s (%d such paths); keep only one of them", rivals, paths[rivals][0], len(paths[rivals]))
	}
}
