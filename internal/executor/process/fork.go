package process

import (
	"context"
	"errors"
	"time"

	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/instance/sandbox"
	"github.com/tenon-faas/tenon/internal/instance/sandbox/launcher"
)

// forkWarningPeriod is the least time between two warnings of a parent that does not work.
const forkWarningPeriod = 10 * time.Minute

// PrepareParents starts the parent of each runtime that forks and is installed, so that no first call waits for one.
func (b *Backend) PrepareParents(ctx context.Context) {
	for _, language := range runtimes.Languages() {
		if ctx.Err() != nil {
			return
		}
		if language.Forks() && b.Runner.Isolated() {
			_ = b.Prepare(language) // the first start reports it
		}
	}
}

// Prepare finds a language's interpreter, or says why it cannot. It starts the parent of a runtime that forks.
func (b *Backend) Prepare(language runtimes.Language) error {
	command, err := b.commandFor(language, language.Image())
	if err == nil && language.Forks() {
		_ = b.Runner.Prepare(b.specFor(command, b.Memory.Default), parentOf(command)) // the first fork reports it
	}
	return err
}

func parentOf(command runtimes.Command) sandbox.Program {
	return sandbox.Program{Argv: command.ParentArgv(launcher.RuntimeDir), Env: command.Env}
}

// forkInterpreter reports false if the instance has got no fork, and so needs a fresh interpreter.
func (i *instance) forkInterpreter() bool {
	err := i.box.Fork(parentOf(i.command))
	if err == nil || errors.Is(err, sandbox.ErrLauncherGone) {
		return err == nil
	}
	b := i.backend
	last := b.forkWarned.Load()
	if (last == nil || time.Since(*last) > forkWarningPeriod) && b.forkWarned.CompareAndSwap(last, new(time.Now())) {
		b.Log.Warn("a runtime cannot be forked, so its instances start slowly", "runtime", i.language, "error", err)
	}
	return false
}
