package publish

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	memory "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/imgsmith/imgsmith/internal/fault"
	"github.com/imgsmith/imgsmith/internal/rig"
	"github.com/imgsmith/imgsmith/verify/report"
)

const tuple = "cuda12.8-py3.12-torch2.8.0-ubuntu24.04"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func inMemory() http.Handler {
	return memory.New(memory.WithReferrersSupport(true), memory.Logger(log.New(io.Discard, "", 0)))
}

// real is Debian's registry, which has no referrers API.
func real(t *testing.T) http.Handler {
	registry := must(rig.StartRegistry(t.Context()))
	t.Cleanup(func() { _ = registry.Close() })
	return httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry.Host})
}

func serve(t *testing.T, handler http.Handler) name.Repository {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return must(name.NewRepository(server.Listener.Addr().String() + "/ml/train"))
}

func passedImage() (v1.Image, *report.Report) {
	image := must(random.Image(1000, 2))
	return image, &report.Report{
		Schema: report.Schema, Verdict: report.Passed, Level: report.Standard,
		Image: report.Image{Digest: must(image.Digest()).String()}, Host: report.Host{GPUs: []report.GPU{{Name: "constructed"}}},
	}
}

// tags leaves out the tags that stand in for the referrers API.
func tags(repository name.Repository) []string {
	all, _ := remote.List(repository) // an empty repository is not found
	return slices.Sorted(slices.Values(slices.DeleteFunc(all, func(tag string) bool { return strings.HasPrefix(tag, "sha256-") })))
}

func reportsOf(image name.Digest) (reports []report.Report) {
	for _, referrer := range must(must(remote.Referrers(image)).IndexManifest()).Manifests {
		artifact := must(remote.Image(image.Context().Digest(referrer.Digest.String())))
		body := must(must(artifact.Layers())[0].Compressed())
		var evidence report.Report
		must(0, json.NewDecoder(body).Decode(&evidence))
		must(0, body.Close())
		reports = append(reports, evidence)
	}
	return reports
}

func TestBlessingGivesTagsAndEvidence(t *testing.T) {
	for kind, handler := range map[string]http.Handler{"referrers API": inMemory(), "fallback tag": real(t)} {
		t.Run(kind, func(t *testing.T) {
			repository := serve(t, handler)
			image, evidence := passedImage()
			result := must(Bless(t.Context(), repository, image, evidence, tuple, []string{"latest"}))
			want := []string{tuple, tuple + "-" + must(image.Digest()).Hex[:12], "latest"}
			if diff := cmp.Diff(want, tags(repository)); diff != "" {
				t.Error(diff)
			}
			for _, tag := range want {
				if got := must(remote.Head(repository.Tag(tag))).Digest.String(); got != evidence.Image.Digest {
					t.Errorf("%s names %s", tag, got)
				}
			}
			if diff := cmp.Diff([]report.Report{*evidence}, reportsOf(result.Image)); diff != "" {
				t.Error(diff)
			}
			if _, err := Bless(t.Context(), repository, image, evidence, tuple, nil); err != nil {
				t.Errorf("blessing again: %v", err)
			}
		})
	}
}

func TestOnlyAPassedReportFromAGPUForThatDigestBlesses(t *testing.T) {
	for flaw, spoil := range map[string]func(*report.Report){
		"failed":        func(r *report.Report) { r.Verdict = report.Failed },
		"incomplete":    func(r *report.Report) { r.Verdict = report.Incomplete },
		"quick":         func(r *report.Report) { r.Level = report.Quick },
		"no GPU":        func(r *report.Report) { r.Host.GPUs = nil },
		"another image": func(r *report.Report) { r.Image.Digest = "sha256:" + strings.Repeat("0", 64) },
	} {
		repository := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Errorf("%s: the registry was asked", flaw) }))
		image, evidence := passedImage()
		spoil(evidence)
		if _, err := Bless(t.Context(), repository, image, evidence, tuple, nil); fault.ExitCode(err) != fault.ExitCheck {
			t.Errorf("%s: got %v", flaw, err)
		}
	}
}

func TestNoInterruptionLeavesATagWithoutEvidence(t *testing.T) {
	for allowed := int32(0); ; allowed++ {
		backend := inMemory()
		var writes atomic.Int32
		repository := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPut && writes.Add(1) > allowed {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			backend.ServeHTTP(w, r)
		}))
		image, evidence := passedImage()
		_, err := Bless(t.Context(), repository, image, evidence, tuple, nil)
		written := tags(repository)
		if len(written) > 0 && len(reportsOf(repository.Digest(evidence.Image.Digest))) == 0 {
			t.Fatalf("after %d writes: tags %v but no evidence", allowed, written)
		}
		if slices.Equal(written, []string{tuple}) {
			t.Fatalf("after %d writes: the moving tag came before the immutable one", allowed)
		}
		if err == nil {
			if len(written) != 2 {
				t.Fatalf("success with the tags %v", written)
			}
			return
		}
	}
}

func TestEvidenceThatTheRegistryLosesBlessesNothing(t *testing.T) {
	backend := real(t)
	repository := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/manifests/sha256-") {
			w.WriteHeader(http.StatusCreated)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	image, evidence := passedImage()
	_, err := Bless(t.Context(), repository, image, evidence, tuple, nil)
	if fault.ExitCode(err) != fault.ExitBuild || !strings.Contains(err.Error(), "does not list it") || len(tags(repository)) > 0 {
		t.Errorf("got %v and the tags %v", err, tags(repository))
	}
}

func TestTheImmutableTagIsNeverOverwritten(t *testing.T) {
	repository := serve(t, inMemory())
	image, evidence := passedImage()
	immutable, other := repository.Tag(BlessedTags(must(image.Digest()), tuple, nil)[0]), must(random.Image(10, 1))
	must(0, remote.Write(immutable, other))
	_, err := Bless(t.Context(), repository, image, evidence, tuple, nil)
	if err == nil || must(remote.Head(immutable)).Digest != must(other.Digest()) || len(tags(repository)) != 1 {
		t.Errorf("got %v and the tags %v", err, tags(repository))
	}
}
