package convert

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
)

// step is what is left of a RUN when its packages have been taken out.
type step struct {
	at       place
	workdir  string
	user     string
	args     variables
	shell    command
	commands []leftover
	// copies is how many files had been copied before it.
	copies int
}

// leftover is one command of a step.
type leftover struct {
	text string
	// prepares is set for cd, export and their like, which are worth keeping only for the commands after them.
	prepares bool
	// account is the user or group that it creates.
	account string
	// removes are the paths that it deletes.
	removes []string
}

func (s *stage) addStep(text string) { s.keep([]leftover{{text: text}}) }

func (s *stage) keep(commands []leftover) {
	if !s.packagesOnly {
		s.steps = append(s.steps, step{s.at, s.workdir, s.user, s.variables(), s.shellOr(), commands, len(s.copies)})
	}
}

func (s *stage) run(c *instructions.RunCommand) error {
	if err := c.Expand(s.expand); err != nil {
		return err
	}
	var binds []copied
	var needsMount bool
	for _, mount := range instructions.GetMounts(c) {
		switch mount.Type {
		case instructions.MountTypeBind:
			if needsMount = true; mount.From == "" {
				binds = append(binds, copied{From: cmp.Or(mount.Source, "."), To: inside(s.workdir, mount.Target)})
			}
		case instructions.MountTypeSSH:
			s.carry(s.at, "--mount=type=ssh", func(r *document) { r.SSH = true })
		case instructions.MountTypeSecret:
			s.useSecret(cmp.Or(mount.CacheID, mount.Source, path.Base(mount.Target)), mount.Target, *cmp.Or(mount.Env, new("")))
		}
	}
	commands := s.script(scriptOf(c), binds)
	if needsMount && slices.ContainsFunc(commands, func(c leftover) bool { return !c.prepares }) {
		for _, command := range commands {
			s.remark(Omitted, s.at, command.text, "it runs with a bind mount, which a run step cannot have")
		}
		return nil
	}
	s.keep(commands)
	return nil
}

func (s *stage) useSecret(id, target, variable string) {
	variable = cmp.Or(variable, strings.ToUpper(notInNames.ReplaceAllString(id, "_")))
	s.addSecret(s.at, id, variable)
	s.remark(Changed, s.at, "the secret "+id, "it is read from the variable %s; write file in place of env if it is a file", variable)
	if target != "" && target != "/run/secrets/"+id {
		s.remark(Changed, s.at, target, "steps find that secret at /run/secrets/%s", id)
	}
}

func (d *draft) addSecret(at place, id, variable string) {
	d.carry(at, "the secret "+id, func(r *document) { r.Secrets = appendNew(r.Secrets, secret{ID: id, Env: variable}) })
}

var (
	loneHeredoc = regexp.MustCompile(`^<<-?["']?\w+["']?$`)
	shebang     = regexp.MustCompile(`^#! ?(.*)\n`)
)

// scriptOf gives any form of RUN as a shell script.
func scriptOf(c *instructions.RunCommand) string {
	if !c.PrependShell {
		return quote(c.CmdLine...)
	}
	script := strings.Join(c.CmdLine, " ")
	if len(c.Files) == 1 && loneHeredoc.MatchString(script) {
		file := c.Files[0]
		interpreter := shebang.FindStringSubmatch(file.Data)
		if interpreter == nil || strings.HasSuffix(interpreter[1], "/sh") {
			return file.Data
		}
		if strings.Contains(interpreter[1], "bash") {
			return "bash -c " + quote(file.Data)
		}
		script = interpreter[1] + " <<" + "'" + file.Name + "'"
	}
	for _, file := range c.Files {
		script += "\n" + file.Data + file.Name
	}
	return script
}
