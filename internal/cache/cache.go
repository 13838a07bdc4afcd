// Package cache keeps downloads and layers on disk, by digest. Every file
// appears whole or not at all, so builds can share a cache and be killed at any time.
package cache

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgsmith/imgsmith/internal/fault"
)

// abandonedAfter is longer than any build.
const abandonedAfter = 48 * time.Hour

// Cache is a folder. Its blobs are laid out as in an OCI layout.
type Cache struct{ dir string }

// Open creates the cache in dir if need be. An empty dir means IMGSMITH_CACHE, else the user's cache folder.
func Open(dir string) (*Cache, error) {
	dir, err := prepare(dir)
	if err != nil {
		return nil, fault.Build("the cache folder is unusable: %w", err).WithFix("set IMGSMITH_CACHE to a folder that you can write to")
	}
	c := &Cache{dir}
	c.sweep()
	return c, nil
}

// sweep removes the unfinished files of builds that were killed, as far as it can.
func (c *Cache) sweep() {
	entries, _ := os.ReadDir(c.Path("tmp"))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.RemoveAll(c.Path("tmp", entry.Name()))
		}
	}
}

func prepare(dir string) (string, error) {
	if dir == "" {
		dir = os.Getenv("IMGSMITH_CACHE")
	}
	if dir == "" {
		home, err := os.UserCacheDir()
		if err != nil {
			return "", err
		}
		dir = filepath.Join(home, "imgsmith")
	}
	for _, folder := range []string{"blobs/sha256", "records", "tmp"} {
		if err := os.MkdirAll(filepath.Join(dir, folder), 0o755); err != nil {
			return "", err
		}
	}
	return filepath.Abs(dir)
}

// Path names something inside the cache.
func (c *Cache) Path(elements ...string) string {
	return filepath.Join(append([]string{c.dir}, elements...)...)
}

// BlobPath is where the blob with that digest is, or will be.
func (c *Cache) BlobPath(digest v1.Hash) string { return c.Path("blobs", digest.Algorithm, digest.Hex) }

// Has says whether the blob is present. An empty file, as a power cut leaves, is not.
func (c *Cache) Has(digest v1.Hash) bool {
	info, err := os.Stat(c.BlobPath(digest))
	return err == nil && info.Size() > 0
}

// Holds says whether the blob is present at its full size.
func (c *Cache) Holds(blob v1.Descriptor) bool {
	info, err := os.Stat(c.BlobPath(blob.Digest))
	return err == nil && info.Size() == blob.Size
}

// MismatchError means that a blob's bytes were not the ones asked for.
type MismatchError struct{ Want, Got v1.Hash }

func (e *MismatchError) Error() string {
	return fmt.Sprintf("the content has the hash %s, not %s", e.Got, e.Want)
}

// Put stores what write produces, and returns its digest and size. If want is
// set and the bytes differ, it stores nothing and returns a *MismatchError.
func (c *Cache) Put(want v1.Hash, write func(io.Writer) error) (blob v1.Descriptor, err error) {
	err = c.commit(func(file *os.File) (string, error) {
		hash := sha256.New()
		if err := write(io.MultiWriter(file, hash)); err != nil {
			return "", err
		}
		blob.Digest = v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(hash.Sum(nil))}
		if want != (v1.Hash{}) && want != blob.Digest {
			return "", &MismatchError{Want: want, Got: blob.Digest}
		}
		blob.Size, err = file.Seek(0, io.SeekCurrent)
		return c.BlobPath(blob.Digest), err
	})
	return blob, err
}

// PutBytes stores a small blob.
func (c *Cache) PutBytes(data []byte) (v1.Descriptor, error) {
	return c.Put(v1.Hash{}, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Remember stores the result of a computation, as JSON, under a key that names all of its inputs.
func (c *Cache) Remember(key string, value any) error {
	return c.commit(func(file *os.File) (string, error) {
		return c.recordPath(key), json.NewEncoder(file).Encode(value)
	})
}

// Recall fills value from the record under key. A damaged record counts as missing.
func (c *Cache) Recall(key string, value any) bool {
	data, err := os.ReadFile(c.recordPath(key))
	return err == nil && json.Unmarshal(data, value) == nil
}

func (c *Cache) recordPath(key string) string {
	return c.Path("records", fmt.Sprintf("%x.json", sha256.Sum256([]byte(key))))
}

// commit moves a temporary file to the path that fill returns, unless fill fails.
func (c *Cache) commit(fill func(*os.File) (string, error)) error {
	file, err := os.CreateTemp(c.Path("tmp"), "part-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	path, err := fill(file)
	if err != nil {
		return err
	}
	if err := file.Chmod(0o644); err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
