package publish

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgsmith/imgsmith/internal/fault"
	"github.com/imgsmith/imgsmith/internal/registry"
	"github.com/imgsmith/imgsmith/verify/report"
)

// ReportType is the artifact type of a report, and the media type of its one layer.
const ReportType = "application/vnd.imgsmith.report.v1+json"

const (
	emptyConfigType = "application/vnd.oci.empty.v1+json"
	attachAttempts  = 3
)

var errNotListed = errors.New("the registry took the report, but does not list it among the image's referrers")

// Attach adds a report to the image as an OCI referrer, reads it back, and returns its reference.
func Attach(ctx context.Context, image name.Digest, evidence *report.Report) (string, error) {
	if evidence.Image.Digest != image.DigestStr() {
		return "", fault.Usage("the report is about %s, not %s", evidence.Image.Digest, image)
	}
	// A registry without the referrers API keeps them in an index that concurrent writers can
	// overwrite. Each attempt has its own time, and so is a new manifest that is listed afresh.
	for attempt := 1; ; attempt++ {
		attached, err := attachOnce(ctx, image, evidence)
		if err == nil {
			return attached.String(), nil
		}
		if !errors.Is(err, errNotListed) || attempt == attachAttempts {
			return "", registry.Explain(err, "attach the report to", image)
		}
	}
}

func attachOnce(ctx context.Context, image name.Digest, evidence *report.Report) (name.Digest, error) {
	options := registry.Options(ctx)
	subject, err := remote.Head(image, options...)
	if err != nil {
		return name.Digest{}, err
	}
	manifest, err := uploadReport(image.Context(), evidence, options)
	if err != nil {
		return name.Digest{}, err
	}
	manifest.Subject = &v1.Descriptor{MediaType: subject.MediaType, Digest: subject.Digest, Size: subject.Size}
	raw, err := json.Marshal(manifest)
	if err != nil {
		return name.Digest{}, err
	}
	digest, _, err := v1.SHA256(bytes.NewReader(raw))
	if err != nil {
		return name.Digest{}, err
	}
	attached := image.Context().Digest(digest.String())
	if err := remote.Put(attached, rawManifest(raw), options...); err != nil {
		return name.Digest{}, err
	}
	return attached, readBack(image, digest, options)
}

// uploadReport pushes the report's blobs, and returns the manifest that names them.
func uploadReport(repository name.Repository, evidence *report.Report, options []remote.Option) (*v1.Manifest, error) {
	text, err := json.Marshal(evidence)
	if err != nil {
		return nil, err
	}
	var blobs []v1.Descriptor
	for _, blob := range []v1.Layer{static.NewLayer([]byte("{}"), emptyConfigType), static.NewLayer(text, ReportType)} {
		if err := remote.WriteLayer(repository, blob, options...); err != nil {
			return nil, err
		}
		described, err := partial.Descriptor(blob)
		if err != nil {
			return nil, err
		}
		blobs = append(blobs, *described)
	}
	blobs[1].Annotations = map[string]string{"org.opencontainers.image.title": "report.json"}
	return &v1.Manifest{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1, ArtifactType: ReportType, Config: blobs[0], Layers: blobs[1:],
		Annotations: map[string]string{
			"org.opencontainers.image.created": time.Now().UTC().Format(time.RFC3339Nano),
			"imgsmith.verdict":                 string(evidence.Verdict),
		},
	}, nil
}

// readBack finds the report as a reader would: through the image's referrers.
func readBack(image name.Digest, evidence v1.Hash, options []remote.Option) error {
	referrers, err := remote.Referrers(image, options...)
	if err != nil {
		return err
	}
	listed, err := referrers.IndexManifest()
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(listed.Manifests, func(d v1.Descriptor) bool { return d.Digest == evidence }) {
		return errNotListed
	}
	_, err = remote.Get(image.Context().Digest(evidence.String()), options...)
	return err
}

type rawManifest []byte

func (m rawManifest) RawManifest() ([]byte, error)        { return m, nil }
func (m rawManifest) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }
