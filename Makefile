BUILD := build
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/vlmtrace
PYTHON ?= python3
CFLAGS ?= -O2 -g
BASE_CFLAGS := -std=c11 -D_GNU_SOURCE -Wall -Wextra $(if $(WERROR),-Werror)

.PHONY: all
all:

include $(wildcard tests/*/*.mk)
