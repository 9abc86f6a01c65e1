# make         builds build/<lua>/cudagrid.so, and build/<lua>/lua to run with it
# make demo    runs the main job, on the GPU if there is one
# make test    runs the suite; T=pattern picks tests, SANITIZE=1 adds ASan, UBSan
# make fuzz    feeds PTX to the CPU device for SECONDS=1200; it needs clang
# make bench   times cudagrid beside C, CuPy and PyTorch
# make ptx     regenerates ptx/math.ptx; it needs micromamba, and gcc 12 or older
# make lint    checks format, warnings and types; make format mends the first
# make install PREFIX=/usr/local
#
# LUA=luajit picks the interpreter, and LUA_INCDIR names headers in an odd place.

ifndef LUA
LUA := $(shell sh src/toolchain.sh default)
endif
NAME := $(shell sh src/toolchain.sh name '$(LUA)')
BUILD := build/$(NAME)$(if $(SANITIZE),-sanitized)
RUN := $(BUILD)/lua

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib/lua/$(LUA_VERSION)
CFLAGS ?= -O2
SANITIZERS := -g -fsanitize=address,undefined,float-cast-overflow \
  -fno-sanitize-recover=all
LANGUAGE = -std=c11 -D_GNU_SOURCE -Wall -Wextra -Wpedantic -Isrc $(LUA_CFLAGS)
COMPILE = $(CC) $(LANGUAGE) -fPIC -fno-plt -pthread $(CFLAGS) \
  $(if $(SANITIZE),$(SANITIZERS))
LIBS := -ldl -lm

SOURCES := $(wildcard src/*/*.c src/*/*/*.c)
LUA_SOURCES := $(filter-out %.d.lua,$(shell find lua -name '*.lua' | sort))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/sources.o
C_FILES := $(shell find src spec bench -name '*.[ch]' | sort)
LUA_FOLDERS := lua src spec examples bench

.PHONY: all demo test fuzz bench ptx lint format install clean
.DELETE_ON_ERROR:

all: $(BUILD)/cudagrid.so

ifeq ($(filter clean format,$(MAKECMDGOALS)),)
include $(BUILD)/config.mk
-include $(OBJECTS:.o=.d)
endif

$(BUILD)/config.mk: src/toolchain.sh
	@LUA_INCDIR='$(LUA_INCDIR)' CC='$(CC)' \
	  sh src/toolchain.sh configure '$(LUA)' $(BUILD) $(SANITIZE)

$(BUILD)/%.o: %.c Makefile $(BUILD)/config.mk
	@mkdir -p $(@D)
	$(COMPILE) -fvisibility=hidden -MMD -MP -c $< -o $@

$(BUILD)/sources.c: src/bind/embed.lua $(LUA_SOURCES) ptx/math.ptx
	$(RUN) $^ >$@

$(BUILD)/sources.o: $(BUILD)/sources.c src/bind/sources.h
	$(COMPILE) -fvisibility=hidden -c $< -o $@

# The driver's state is the process's, so closing a Lua state must not unload it.
$(BUILD)/cudagrid.so: $(OBJECTS)
	$(COMPILE) -shared -Wl,-z,nodelete $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/libcudagrid.a: $(OBJECTS)
	rm -f $@ && $(AR) rcs $@ $^

install: all $(BUILD)/libcudagrid.a
	install -D $(BUILD)/cudagrid.so '$(DESTDIR)$(LIBDIR)/cudagrid.so'
	install -Dm644 $(BUILD)/libcudagrid.a \
	  '$(DESTDIR)$(PREFIX)/lib/libcudagrid-$(LUA_VERSION).a'
	install -Dm644 src/cudagrid.h '$(DESTDIR)$(PREFIX)/include/cudagrid.h'

demo: all
	$(RUN) examples/demo.lua

$(BUILD)/luaunit.lua:
	@sh src/toolchain.sh luaunit '$(LUA)' $(BUILD)

$(BUILD)/fake_cuda.so: spec/support/fake_cuda.c src/driver/driver.h
	$(COMPILE) -shared $< -o $@

$(BUILD)/fake_r470.so: spec/support/fake_cuda.c src/driver/driver.h
	$(COMPILE) -DBARE -shared $< -o $@

$(BUILD)/host.so: spec/support/host.c
	$(COMPILE) -shared $< $(LIBS) -lrt -o $@

$(BUILD)/rules: spec/support/rules.c $(filter $(BUILD)/src/driver/% \
  $(BUILD)/src/cpu/% $(BUILD)/src/ptx/%,$(OBJECTS))
	$(COMPILE) $^ $(LIBS) -o $@

test: all $(addprefix $(BUILD)/,luaunit.lua fake_cuda.so fake_r470.so host.so rules)
	@$(RUN) spec/run.lua $(BUILD) $(if $(T),-p '$(T)')

FUZZED := spec/support/fuzz.c $(filter src/ptx/% src/cpu/%,$(SOURCES))
SECONDS ?= 1200

$(BUILD)/fuzz: $(FUZZED) $(filter %.h,$(C_FILES))
	clang $(LANGUAGE) -O1 -fsanitize=fuzzer $(SANITIZERS) $(FUZZED) $(LIBS) -o $@

fuzz: all $(BUILD)/fuzz
	mkdir -p $(BUILD)/inputs && cp ptx/*.ptx $(BUILD)/inputs
	$(RUN) spec/isa/seeds.lua $(BUILD)/inputs
	$(BUILD)/fuzz -max_total_time=$(SECONDS) -max_len=16384 -timeout=10 \
	  -rss_limit_mb=8192 -close_fd_mask=1 -artifact_prefix=$(BUILD)/ $(BUILD)/inputs

BASELINE := bench/baseline.c $(addprefix src/driver/,libcuda.c library.c result.c)

$(BUILD)/baseline.so: bench/baseline_lua.c $(BASELINE) bench/baseline.h
	$(COMPILE) -shared $(filter %.c,$^) $(LIBS) -o $@

$(BUILD)/first_result: bench/first_result.c $(BASELINE) bench/baseline.h
	$(COMPILE) $(filter %.c,$^) $(LIBS) -o $@

bench: all $(BUILD)/baseline.so $(BUILD)/first_result
	$(RUN) bench/run.lua $(BUILD)

ptx:
	sh ptx/generate.sh $(CURDIR)/build/nvcc-12.0 >build/math.ptx
	cp build/math.ptx ptx/math.ptx

lint:
	$(COMPILE) -Werror -fsyntax-only $(filter %.c,$(C_FILES))
	clang-format --dry-run --Werror $(C_FILES)
	printf '%s\n' $(filter %.c,$(C_FILES)) | \
	  xargs -P "$$(nproc)" -I{} clang-tidy --quiet {} -- $(LANGUAGE)
	luacheck --quiet $(LUA_FOLDERS) rockspec/*
	stylua --check $(LUA_FOLDERS)
	lua-language-server --check lua --checklevel Warning \
	  --configpath '$(CURDIR)/.luarc.json' --logpath $(BUILD)/luals

format:
	clang-format -i $(C_FILES)
	stylua $(LUA_FOLDERS)

clean:
	rm -rf build
