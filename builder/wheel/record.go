package wheel

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

// record is a wheel's own RECORD, by member name.
//
// Like uv and pip, imgsmith carries its hashes over unchecked: the lock's SHA-256 already vouches for
// every byte of the wheel, and checking would hash gigabytes a second time.
type record map[string]recordRow

type recordRow struct{ path, hash, size string }

func readRecord(a *archive, distInfo string) (record, error) {
	text, err := a.text(distInfo + "/RECORD")
	if err != nil {
		return nil, err
	}
	reader := csv.NewReader(strings.NewReader(text))
	reader.FieldsPerRecord, reader.LazyQuotes = -1, true
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s/RECORD: %w", distInfo, err)
	}
	byName := make(record, len(rows))
	for _, fields := range rows {
		row := append(fields, "", "") // hash and size are optional
		byName[path.Clean(strings.TrimLeft(row[0], "/"))] = recordRow{hash: row[1], size: row[2]}
	}
	return byName, nil
}

// row makes up a row for a member that RECORD forgot, so that uninstalling removes it too.
func (r record) row(m member) recordRow {
	if row, listed := r[m.name]; listed {
		return row
	}
	return recordRow{size: strconv.FormatUint(m.UncompressedSize64, 10)}
}

// installedRecord lists exactly the files installed: a row without one could uninstall another package's.
func installedRecord(entries map[string]*entry, distInfo string) []byte {
	self := distInfo + "/RECORD"
	rows := [][]string{{self, "", ""}}
	for _, e := range entries {
		if !e.folder && e.record.path != self {
			rows = append(rows, []string{e.record.path, e.record.hash, e.record.size})
		}
	}
	slices.SortFunc(rows, func(a, b []string) int { return cmp.Compare(a[0], b[0]) })
	var text bytes.Buffer
	_ = csv.NewWriter(&text).WriteAll(rows) // a Buffer cannot fail
	return text.Bytes()
}
