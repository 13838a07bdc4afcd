package docker

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/jsonmessage"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgsmith/imgsmith/internal/fault"
	"github.com/imgsmith/imgsmith/internal/progress"
)

// Load puts img into the engine, unless it is there, and names it tag unless that is empty.
func (e *Engine) Load(ctx context.Context, img v1.Image, tag string) (imageID string, err error) {
	classic, err := e.hasClassicStore(ctx)
	if err != nil {
		return "", err
	}
	identify := img.Digest
	if classic {
		identify = img.ConfigName
	}
	id, err := identify()
	if err != nil {
		return "", err
	}
	if _, err := e.Client.ImageInspect(ctx, id.String()); err != nil {
		if err := e.sendMissing(ctx, img, classic); err != nil {
			// The containerd store keeps an image that it could not unpack, which the next load would trust.
			if !classic {
				removeImage(ctx, e.Client, id.String())
			}
			return "", err
		}
	}
	if tag != "" {
		err = e.Tag(ctx, id.String(), tag)
	}
	return id.String(), err
}

// hasClassicStore tells the store that knows an image by its config from containerd's, which knows it by its manifest.
func (e *Engine) hasClassicStore(ctx context.Context) (bool, error) {
	info, err := e.Client.Info(ctx)
	if err != nil {
		return false, Failure(ctx, "describe itself", err)
	}
	return !slices.Contains(info.DriverStatus, [2]string{"driver-type", "io.containerd.snapshotter.v1"}), nil
}

// Tag gives an image in the engine one more name.
func (e *Engine) Tag(ctx context.Context, imageID, tag string) error {
	if err := e.Client.ImageTag(ctx, imageID, tag); err != nil {
		return Failure(ctx, "name the image "+tag, err)
	}
	return nil
}

func (e *Engine) sendMissing(ctx context.Context, img v1.Image, classic bool) error {
	if classic {
		// Someone may remove those layers meanwhile, so a failure here is not final.
		if known := e.knownLayers(ctx, img); known > 0 && e.send(ctx, img, known) == nil {
			return nil
		}
	}
	return e.send(ctx, img, 0)
}

// knownLayers counts the leading layers that img shares with some image in the engine.
func (e *Engine) knownLayers(ctx context.Context, img v1.Image) (most int) {
	config, err := img.ConfigFile()
	if err != nil || len(config.RootFS.DiffIDs) == 0 {
		return 0
	}
	others, _ := e.Client.ImageList(ctx, image.ListOptions{})
	for _, summary := range others {
		if other, err := e.Client.ImageInspect(ctx, summary.ID); err == nil {
			most = max(most, commonPrefix(config.RootFS.DiffIDs, other.RootFS.Layers))
		}
	}
	return most
}

func commonPrefix(ours []v1.Hash, theirs []string) (n int) {
	for n < min(len(ours), len(theirs)) && ours[n].String() == theirs[n] {
		n++
	}
	return n
}

func (e *Engine) send(ctx context.Context, img v1.Image, leftOut int) (err error) {
	files, err := newArchive(img, leftOut)
	if err != nil {
		return err
	}
	task := progress.Start(ctx, "load the image into Docker", files.size())
	defer func() { task.End(err) }()

	reader, writer := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := files.write(writer, progress.Counter(task))
		writer.CloseWithError(err)
		written <- err
	}()
	refusal := e.receive(ctx, reader)
	closeQuietly(reader)
	if err := <-written; err != nil && !errors.Is(err, io.ErrClosedPipe) && ctx.Err() == nil {
		return fault.Build("cannot read the image's layers: %w", err).WithFix("run the command again")
	}
	if refusal != nil {
		return Failure(ctx, "load the image", refusal)
	}
	return nil
}

func (e *Engine) receive(ctx context.Context, archive io.Reader) error {
	response, err := e.Client.ImageLoad(ctx, archive, client.ImageLoadWithQuiet(true))
	if err != nil {
		return err
	}
	defer closeQuietly(response.Body)
	return readMessages(response.Body, func(message jsonmessage.JSONMessage) error {
		if strings.HasPrefix(message.Stream, "Error unpacking image") {
			return errors.New(strings.TrimSpace(message.Stream))
		}
		return nil
	})
}

// readMessages follows the stream in which the engine reports a failure after it has answered 200.
func readMessages(stream io.Reader, each func(jsonmessage.JSONMessage) error) error {
	decoder := json.NewDecoder(stream)
	for {
		var message jsonmessage.JSONMessage
		switch err := decoder.Decode(&message); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case message.Error != nil:
			return message.Error
		}
		if err := each(message); err != nil {
			return err
		}
	}
}
