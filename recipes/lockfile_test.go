package recipes_test

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/imgsmith/imgsmith/recipes"
)

const format1 = "../testdata/recipes/format1.lock"

func format1Text(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(format1)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestFormat1StillOpens(t *testing.T) {
	lock, err := recipes.ReadLock(format1)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(fullSettings, lock.Images[0].Settings); diff != "" {
		t.Error(diff)
	}
	text, err := lock.Marshal()
	if diff := cmp.Diff(format1Text(t), string(text)); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestMissingLock(t *testing.T) {
	if _, err := recipes.ReadLock(recipes.LockPath(t.TempDir() + "/a.yml")); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "/a.lock") {
		t.Errorf("got %v", err)
	}
}

func TestBadLocksAreRefused(t *testing.T) {
	for _, change := range [][3]string{
		{`"version": 1,`, `"version": 2, "images": 7,`, "upgrade imgsmith"},
		{`"images": [`, "<<<<<<< HEAD", "damaged"},
		{`"images"`, `"pictures"`, "no image"},
		{`"file": "torch`, `"file": "../torch`, "file name"},
		{`"file": "torch`, `"file": "other`, "not a wheel of torch"},
		{`"sha256": "`, `"sha256": "../`, "SHA-256"},
		{`"digest": "sha256`, `"digest": "md5`, "digest"},
		{`"git"`, `"git; reboot"`, "apt package"},
		{`"tag": "`, `"tag": "/`, "not a tag"},
		{`"latest"`, `"candidate-0"`, "tag of your own"},
		{`"name": "app"`, `"name": "$(id)"`, "user name"},
		{`"from": "src"`, `"from": "/etc"`, "recipe's folder"},
		{`/usr/bin/python3.10`, `/usr/bin/python3.10 -c x`, "program's path"},
	} {
		_, err := recipes.ParseLock([]byte(strings.Replace(format1Text(t), change[0], change[1], 1)))
		wantRefusal(t, err, change[2])
	}
}
