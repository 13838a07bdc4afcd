package builder

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"

	"github.com/moby/buildkit/client/llb"
	"golang.org/x/sync/errgroup"

	"github.com/imgsmith/imgsmith/internal/progress"
)

// makeLayers runs everything as early as its inputs allow: the system steps beside
// the downloads, and each group's bytecode as soon as that group is spliced.
func (b *build) makeLayers(ctx context.Context) error {
	b.wheels, b.bytecode = make([]wheelLayers, len(b.groups)), make([][]layer, len(b.groups))
	work, workCtx := errgroup.WithContext(ctx)
	awaitSystem := sync.OnceValue(func() (err error) {
		task := progress.Start(ctx, "prepare the base in BuildKit", 0)
		b.system, err = b.export(workCtx, b.graph.systemLayers(), "system packages and virtual environment")
		task.End(err)
		return err
	})
	work.Go(func() (err error) {
		if err := awaitSystem(); err != nil || !b.graph.hasOwnFiles() {
			return err
		}
		b.ownFiles, err = b.export(workCtx, b.graph.ownFiles(), "user, workdir and copied files")
		return err
	})
	for _, i := range biggestFirst(b.groups) {
		work.Go(func() (err error) {
			if b.wheels[i], err = b.splicer.layers(workCtx, b.groups[i]); err != nil || !b.wheels[i].hasSources() {
				return err
			}
			if err := awaitSystem(); err != nil {
				return err
			}
			b.bytecode[i], err = b.compile(workCtx, b.wheels[i])
			return err
		})
	}
	if err := work.Wait(); err != nil {
		return err
	}
	noteConflicts(ctx, b.wheels)
	if len(b.graph.lock.Run) == 0 {
		return nil
	}
	task := progress.Start(ctx, "unpack the image and run its steps", 0)
	var err error
	b.run, err = b.export(ctx, b.graph.runLayers(b.wheels), "run step")
	if task.End(err); err != nil {
		return err
	}
	return cmp.Or(b.refuseLeaks(), b.storeOwnLock())
}

// spliceWheels makes only the wheels' layers, for a graph that BuildKit then solves whole.
func (b *build) spliceWheels(ctx context.Context) error {
	b.wheels = make([]wheelLayers, len(b.groups))
	work, ctx := errgroup.WithContext(ctx)
	for _, i := range biggestFirst(b.groups) {
		work.Go(func() (err error) {
			b.wheels[i], err = b.splicer.layers(ctx, b.groups[i])
			return err
		})
	}
	return work.Wait()
}

// biggestFirst orders the groups so that the longest chain of work starts first.
func biggestFirst(groups []group) []int {
	order := make([]int, len(groups))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(groups[b].size(), groups[a].size()) })
	return order
}

// compile remembers bytecode by its sources and interpreter, so that it outlives both
// BuildKit's cache and a change to the system packages.
func (b *build) compile(ctx context.Context, group wheelLayers) ([]layer, error) {
	lock := b.graph.lock
	key := fmt.Sprintf("bytecode %x %s %s %s", sha256.Sum256([]byte(bytecodeScript)), lock.Base.Digest, lock.Interpreter+lock.Python.SHA256, group.Sources.DiffID)
	var layers []layer
	if b.store.Recall(key, &layers) && !slices.ContainsFunc(layers, func(l layer) bool { return !l.isStored(b.store) }) {
		return layers, nil
	}
	layers, err := b.export(ctx, b.graph.bytecode(group.name, group.Sources), "bytecode")
	if err != nil {
		return nil, err
	}
	return layers, b.store.Remember(key, layers)
}

func (b *build) export(ctx context.Context, state llb.State, comment string) ([]layer, error) {
	image, err := b.solver.Export(ctx, state)
	if err != nil {
		return nil, err
	}
	return layersOf(image, comment)
}
