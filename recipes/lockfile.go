package recipes

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/imgsmith/imgsmith/internal/fault"
)

const repairLock = "restore it from version control, or replace it with imgsmith lock --upgrade"

// LockPath is the lock that belongs to a recipe: recipe.lock for recipe.yaml.
func LockPath(recipePath string) string {
	switch extension := filepath.Ext(recipePath); strings.ToLower(extension) {
	case ".yaml", ".yml":
		return strings.TrimSuffix(recipePath, extension) + ".lock"
	default:
		return recipePath + ".lock"
	}
}

// ErrNewerLock is in the error for a lock whose format is of a later release.
var ErrNewerLock = errors.New("the lock was written by a newer imgsmith")

// ReadLock reads and validates a lock file. The error for a missing one wraps fs.ErrNotExist.
func ReadLock(path string) (*Lock, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Usage("there is no lock: %w", err).WithFix("write it with imgsmith lock")
	}
	if err != nil {
		return nil, fault.Usage("cannot read the lock: %w", err).WithFix("make it a file that you may read")
	}
	lock, failure := parseLock(data)
	if failure != nil {
		return nil, failure.At(path + ":1:1")
	}
	return lock, nil
}

// ParseLock decodes a lock, and validates everything in it that reaches a command, a path or a registry.
func ParseLock(data []byte) (*Lock, error) {
	lock, failure := parseLock(data)
	if failure != nil {
		return nil, failure
	}
	return lock, nil
}

func parseLock(data []byte) (*Lock, *fault.Error) {
	text := []byte(decodeText(data))
	var lock Lock
	// Unmarshal fills in the version even if a later format has changed the other fields' types.
	err := json.Unmarshal(text, &lock)
	if lock.Version > LockVersion {
		return nil, fault.Usage("%w: its format is %d, and this release reads up to %d", ErrNewerLock, lock.Version, LockVersion).
			WithFix("upgrade imgsmith")
	}
	if err == nil {
		err = lock.validate()
	}
	if err != nil {
		return nil, fault.Usage("the lock is damaged: %v", err).WithFix(repairLock)
	}
	return &lock, nil
}

// Marshal gives the text of the lock file.
func (l *Lock) Marshal() ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(l)
	return text.Bytes(), err
}
