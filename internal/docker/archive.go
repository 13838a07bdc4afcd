package docker

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// archive is an image in the form that docker load takes. It is an OCI layout, from which
// the containerd store keeps the manifest, with the manifest.json that the classic store needs.
type archive []archiveFile

type archiveFile struct {
	name string
	size int64
	open func() (io.ReadCloser, error)
}

// newArchive lists every layer of img, but carries none of the first leftOut.
func newArchive(img v1.Image, leftOut int) (archive, error) {
	manifest, err := img.Manifest()
	if err != nil {
		return nil, err
	}
	files, err := describe(img, manifest)
	if err != nil {
		return nil, err
	}
	carried := map[v1.Hash]bool{}
	for _, blob := range manifest.Layers[leftOut:] {
		if carried[blob.Digest] {
			continue
		}
		carried[blob.Digest] = true
		layer, err := img.LayerByDigest(blob.Digest)
		if err != nil {
			return nil, err
		}
		files = append(files, archiveFile{blobName(blob.Digest), blob.Size, layer.Compressed})
	}
	return files, nil
}

// describe gives the files of the archive that are not layers.
func describe(img v1.Image, manifest *v1.Manifest) (archive, error) {
	rawManifest, err := img.RawManifest()
	if err != nil {
		return nil, err
	}
	rawConfig, err := img.RawConfigFile()
	if err != nil {
		return nil, err
	}
	self := v1.Descriptor{Size: int64(len(rawManifest))}
	if self.Digest, err = img.Digest(); err != nil {
		return nil, err
	}
	if self.MediaType, err = img.MediaType(); err != nil {
		return nil, err
	}
	index, err := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{self}})
	if err != nil {
		return nil, err
	}
	entry := tarball.Descriptor{Config: blobName(manifest.Config.Digest), Layers: []string{}}
	for _, blob := range manifest.Layers {
		entry.Layers = append(entry.Layers, blobName(blob.Digest))
	}
	classic, err := json.Marshal(tarball.Manifest{entry})
	if err != nil {
		return nil, err
	}
	return archive{
		literal("oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`)),
		literal("index.json", index),
		literal("manifest.json", classic),
		literal(blobName(self.Digest), rawManifest),
		literal(entry.Config, rawConfig),
	}, nil
}

func blobName(digest v1.Hash) string { return "blobs/" + digest.Algorithm + "/" + digest.Hex }

func literal(name string, content []byte) archiveFile {
	return archiveFile{name, int64(len(content)), func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(content)), nil
	}}
}

func (a archive) size() (total int64) {
	for _, file := range a {
		total += file.size
	}
	return total
}

// write sends the archive to w, and the bytes of its files to counter as well.
func (a archive) write(w, counter io.Writer) error {
	out := tar.NewWriter(w)
	buffer := make([]byte, 1<<20)
	for _, file := range a {
		if err := out.WriteHeader(&tar.Header{Name: file.name, Size: file.size, Mode: 0o644}); err != nil {
			return err
		}
		body, err := file.open()
		if err != nil {
			return err
		}
		_, err = io.CopyBuffer(out, io.TeeReader(body, counter), buffer)
		closeQuietly(body)
		if err != nil {
			return err
		}
	}
	return out.Close()
}
