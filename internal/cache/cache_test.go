package cache

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/imgsmith/imgsmith/internal/fault"
)

func open(t *testing.T) *Cache {
	store, err := Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func TestAFailedWriteLeavesNothing(t *testing.T) {
	store, cut := open(t), errors.New("cut")
	_, err := store.Put(v1.Hash{}, func(w io.Writer) error {
		_, _ = io.WriteString(w, "half")
		return cut
	})
	blobs, _ := filepath.Glob(store.Path("blobs", "sha256", "*"))
	parts, _ := filepath.Glob(store.Path("tmp", "*"))
	if !errors.Is(err, cut) || len(blobs)+len(parts) > 0 {
		t.Errorf("got %v, and the files %v %v", err, blobs, parts)
	}
}

func TestADamagedRecordCountsAsMissing(t *testing.T) {
	store := open(t)
	var got []string
	if err := store.Remember("key", []string{"value"}); err != nil || !store.Recall("key", &got) || got[0] != "value" {
		t.Fatalf("got %v, %v", got, err)
	}
	if err := os.Truncate(store.recordPath("key"), 4); err != nil {
		t.Fatal(err)
	}
	if store.Recall("key", &got) || store.Recall("another", &got) {
		t.Error("a damaged or absent record was recalled")
	}
}

func TestAnUnusableFolderNamesTheSetting(t *testing.T) {
	t.Setenv("IMGSMITH_CACHE", filepath.Join(os.DevNull, "cache"))
	if _, err := Open(""); fault.ExitCode(err) != fault.ExitBuild || !strings.Contains(err.Error(), "IMGSMITH_CACHE") {
		t.Errorf("got %v", err)
	}
}
