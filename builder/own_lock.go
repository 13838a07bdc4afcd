package builder

import (
	"archive/tar"
	"io"
	"path"
	"strings"

	"github.com/imgsmith/imgsmith/recipes"
)

// storeOwnLock makes the layer in which an image carries its own lock. An engine makes up root's
// folders for a file that comes without them, so it repeats those that a run step has changed.
func (b *build) storeOwnLock() error {
	lock := recipes.Lock{Version: recipes.LockVersion, Images: []recipes.Image{b.graph.lock}}
	text, err := lock.Marshal()
	if err != nil {
		return err
	}
	latest := map[string]*tar.Header{}
	for _, l := range b.run {
		err := eachEntry(b.store, l, func(header *tar.Header, _ io.Reader) error {
			if name := path.Join("/", header.Name); header.Typeflag == tar.TypeDir && strings.HasPrefix(recipes.ImageLockPath, name+"/") {
				latest[name] = &tar.Header{Name: header.Name, Typeflag: tar.TypeDir, Mode: header.Mode, Uid: header.Uid, Gid: header.Gid, ModTime: fileTime}
			} else if name > "/p" { // BuildKit writes the top folders in order
				return io.EOF
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	var headers []*tar.Header
	for _, folder := range []string{path.Dir(recipes.VenvPath), recipes.VenvPath} {
		if latest[folder] != nil {
			headers = append(headers, latest[folder])
		}
	}
	b.ownLock, err = storeFileLayer(b.store, b.platform, "lock", append(headers, fileHeader(recipes.ImageLockPath, int64(len(text)))), func(w io.Writer) error {
		_, err := w.Write(text)
		return err
	})
	return err
}
