# make         builds build/<lua>/cudagrid.so, and build/<lua>/lua to run with it
# make demo    runs the main job, on the GPU if there is one
# make host    builds and runs a C program that embeds cudagrid
# make test    runs the suite; T=pattern picks tests, SANITIZE=1 adds ASan and
#              UBSan, SANITIZE=thread adds TSan, and JOBS=n limits the processes
# make fuzz    feeds PTX to the rewriter and the CPU device, headers to the .npy
#              reader, and whole files to all the loaders, for SECONDS=1200 each;
#              it needs clang
# make bench   times cudagrid beside C, CuPy and PyTorch; B=pattern picks rows,
#              and WITHOUT=cupy,torch leaves peers out
# make docs    regenerates docs/reference.md from lua/cudagrid.d.lua
# make lint    checks format, warnings and types; make format mends the first
# make lint-windows
#              does the same for the C that Windows gets; it needs MinGW-w64
# make ports   runs the suite on Windows, under Wine, and the demo on aarch64,
#              under QEMU; it installs what it needs on Debian
# make clean   removes build/, with any tools that were unpacked there
# make constants
#              regenerates the math library's coefficients; it needs Sollya
# make install PREFIX=/usr/local
#
# LUA=luajit picks the interpreter, and LUA_INCDIR names headers in an odd place.
# CROSS=x86_64-w64-mingw32 builds for another system; see docs/windows.md.

BUILD_CC := $(CC)
ifdef CROSS
BUILD_CC := cc
CC := $(CROSS)-gcc
AR := $(CROSS)-ar
OBJCOPY := $(CROSS)-objcopy
endif

# The stand-in libraries of the tests end in .so on every system.
ifeq ($(findstring mingw,$(shell $(CC) -dumpmachine)),)
SYSTEM := posix
SO := so
CODE := -fPIC -fno-plt -pthread
LIBS := -ldl -lm
# The driver's state is the process's, so closing a Lua state must not unload it.
STAY := -Wl,-z,nodelete
else
SYSTEM := windows
SO := dll
EXE := .exe
CODE := -D_FILE_OFFSET_BITS=64
# MinGW's own libraries are linked in, so that the DLL needs none of them.
LIBS := -static-libgcc -Wl,-Bstatic -lstdc++ -lws2_32 -lbcrypt -lntdll
# A DLL must name the DLL from which it takes Lua's functions.
LUA_DLL = $(or $(LUA_LIBS),$(error Cannot find the DLL of $(NAME); set LUA_LIBS to its path))
STAND_IN := -include spec/windows/posix.h
BATCH ?= cudagrid.bat
# LuaRocks gives paths with backslashes, which sh would take for escapes.
$(foreach name,LUA LUA_INCDIR LUA_LIBS PREFIX BINDIR LIBDIR LUADIR,\
  $(if $($(name)),$(eval override $(name) := $(subst \,/,$($(name))))))
endif

ifndef LUA
LUA := $(shell sh src/toolchain.sh default)
endif
NAME := $(shell sh src/toolchain.sh name '$(LUA)')
SUFFIX := $(addprefix -,$(CROSS))$(if $(SANITIZE),-sanitized)$(addprefix -,$(filter thread,$(SANITIZE)))
BUILD := build/$(NAME)$(SUFFIX)
COMMON := build/common$(SUFFIX)
RUN := $(BUILD)/lua

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib/lua/$(LUA_VERSION)
LUADIR ?= $(PREFIX)/share/lua/$(LUA_VERSION)
BINDIR ?= $(PREFIX)/bin
CFLAGS ?= -O2
OBJCOPY ?= objcopy
SANITIZERS := -g -fsanitize=address,undefined,float-cast-overflow \
  -fno-sanitize-recover=all
# The kernel cache must not give one version of the rewriter what another made.
REWRITER := $(wildcard src/ptx/*.[ch] src/ptx/*/*.[ch]) src/kernel/checked.c src/runtime/slot.h
CHECKSUM := $(firstword $(shell cat $(sort $(REWRITER)) | cksum))
LANGUAGE = -std=c11 -D_GNU_SOURCE -DCG_REWRITER=$(CHECKSUM) -Wall -Wextra -Wpedantic -Isrc $(LUA_CFLAGS)
COMPILE = $(CC) $(LANGUAGE) $(CODE) $(CFLAGS) \
  $(if $(filter thread,$(SANITIZE)),-g -fsanitize=thread,$(if $(SANITIZE),$(SANITIZERS)))
COMPILE_OBJECT = $(COMPILE) -fvisibility=hidden -DCUDAGRID_BUILDING -c $< -o $@

SOURCES := $(wildcard src/*/*.c src/*/*/*.c src/base/os/$(SYSTEM)/*.c)
MATH := $(wildcard lua/cudagrid/math/*.lua)
LUA_SOURCES := $(filter-out %.d.lua $(MATH),$(shell find lua -name '*.lua' | sort))
# Only the binding includes Lua, so the builds for all Luas share the other objects.
objects_of = $(patsubst $(COMMON)/src/bind/%,$(BUILD)/src/bind/%,$(1:%.c=$(COMMON)/%.o))
OBJECTS := $(call objects_of,$(SOURCES)) $(BUILD)/sources.o
C_FILES := $(shell find src spec bench examples -name '*.[ch]' | sort)
WINDOWS_C := $(wildcard src/base/os/windows/*.c spec/windows/*.c)
POSIX_C := $(wildcard src/base/os/posix/*.c bench/*.c spec/support/fuzz*.c)
SYSTEM_C := $(filter-out $(if $(EXE),$(POSIX_C),$(WINDOWS_C)),$(filter %.c,$(C_FILES)))
LUA_FOLDERS := bin/cudagrid lua src spec examples bench docs

.PHONY: all demo host test fuzz bench constants docs lint lint-windows ports format \
  install clean
.DELETE_ON_ERROR:

MODULE := $(BUILD)/cudagrid.$(SO)

all: $(MODULE)

ifeq ($(filter clean format ports,$(MAKECMDGOALS)),)
include $(BUILD)/config.mk
-include $(OBJECTS:.o=.d)
endif

$(BUILD)/config.mk: src/toolchain.sh
	@LUA_INCDIR='$(LUA_INCDIR)' CC='$(CC)' SO=$(SO) \
	  sh src/toolchain.sh configure '$(LUA)' $(BUILD) $(SANITIZE)

$(BUILD)/%.o: %.c Makefile $(BUILD)/config.mk
	@mkdir -p $(@D)
	$(COMPILE_OBJECT) -MMD -MP

$(COMMON)/%.o: LUA_CFLAGS :=
$(COMMON)/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(COMPILE_OBJECT) -MMD -MP

$(COMMON)/src/kernel/checked.o: $(REWRITER)

# C and Lua share dtypes, limits and offsets, which this writes out for Lua.
ABI := $(BUILD)/cudagrid/abi.lua

$(ABI): src/abi.c $(wildcard src/*/*.h)
	@mkdir -p $(@D)
	$(BUILD_CC) $(LANGUAGE) $< -o $(BUILD)/abi
	$(BUILD)/abi >$@

# The math library is compiled now, by our own compiler, and only its PTX is built in.
$(BUILD)/math.ptx: $(MATH) $(ABI) $(filter lua/cudagrid/compiler/%,$(LUA_SOURCES))
	$(RUN) lua/cudagrid/math/build.lua $(BUILD) >$@

$(BUILD)/sources.c: src/bind/embed.lua $(LUA_SOURCES) lua/cudagrid.d.lua \
  $(ABI) $(BUILD)/math.ptx
	$(RUN) $^ >$@

$(BUILD)/sources.o: $(BUILD)/sources.c src/bind/base/import.h
	$(COMPILE_OBJECT)

$(MODULE): $(OBJECTS)
	$(COMPILE) -shared $(STAY) $(LDFLAGS) $^ $(LUA_DLL) $(LIBS) -o $@

# As one object, whose inner names then cannot clash with a host's. Not so on
# Windows, where joining objects spoils the tables by which Lua's errors unwind.
$(BUILD)/libcudagrid.a: $(OBJECTS)
ifeq ($(SYSTEM),windows)
	rm -f $@ && $(AR) qcs $@ $^
else
	$(CC) -r -nostdlib $^ -o $(BUILD)/cudagrid.o
	$(OBJCOPY) --localize-hidden $(BUILD)/cudagrid.o
	rm -f $@ && $(AR) rcs $@ $(BUILD)/cudagrid.o
endif

$(BUILD)/cudagrid.pc: src/cudagrid.pc.in src/cudagrid.h
	sed -e 's/@LUA_VERSION@/$(LUA_VERSION)/' \
	  -e 's/@LIBS@/$(filter -l% -pthread,$(LIBS) $(CODE))/' -e "s/@VERSION@/$$(sed -n \
	  's/^#define CUDAGRID_VERSION "\(.*\)"/\1/p' src/cudagrid.h)/" $< >$@

# The command must find the module from any folder. abspath would split a path at a space.
FULL_LIBDIR = $(if $(filter /%,$(firstword $(LIBDIR)))$(findstring :,$(LIBDIR)),,$(CURDIR)/)$(LIBDIR)

install: all $(BUILD)/libcudagrid.a $(BUILD)/cudagrid.pc
	install -D $(MODULE) '$(DESTDIR)$(LIBDIR)/cudagrid.$(SO)'
	$(RUN) src/command.lua '$(LUA_INTERPRETER)' '$(FULL_LIBDIR)' $(SO) $(BUILD)/command
	install -D $(BUILD)/command '$(DESTDIR)$(BINDIR)/cudagrid'
	$(if $(BATCH),install $(BUILD)/command.bat '$(DESTDIR)$(BINDIR)/$(BATCH)')
	install -Dm644 lua/cudagrid.d.lua '$(DESTDIR)$(LUADIR)/cudagrid/types.lua'
	install -Dm644 $(BUILD)/libcudagrid.a \
	  '$(DESTDIR)$(PREFIX)/lib/libcudagrid-$(LUA_VERSION).a'
	install -Dm644 $(BUILD)/cudagrid.pc \
	  '$(DESTDIR)$(PREFIX)/lib/pkgconfig/cudagrid-$(LUA_VERSION).pc'
	install -Dm644 src/cudagrid.h '$(DESTDIR)$(PREFIX)/include/cudagrid.h'
	install -Dm644 LICENSE '$(DESTDIR)$(PREFIX)/share/doc/cudagrid/LICENSE'

demo: all
	$(RUN) examples/demo.lua

$(BUILD)/particles$(EXE): $(wildcard examples/host/*.[ch]) $(BUILD)/libcudagrid.a
	$(if $(LUA_LIBS),,$(error Cannot find the library of $(NAME); set LUA_LIBS))
	$(COMPILE) $(filter-out %.h,$^) $(LUA_LIBS) $(LIBS) -o $@

host: $(BUILD)/particles$(EXE)
	$< examples/host/bounce.lua

$(BUILD)/luaunit.lua:
	@sh src/toolchain.sh luaunit '$(LUA)' $(BUILD)

$(addprefix $(BUILD)/,fake_cuda.so fake_r470.so late_cuda.so host.$(SO)): $(filter %.h,$(STAND_IN))

$(BUILD)/fake_cuda.so: spec/support/fake_cuda.c src/driver/driver.h
	$(COMPILE) $(STAND_IN) -shared $< $(LIBS) -o $@

$(BUILD)/fake_r470.so: spec/support/fake_cuda.c src/driver/driver.h
	$(COMPILE) $(STAND_IN) -DBARE -shared $< $(LIBS) -o $@

$(BUILD)/fake_cublas.so: spec/support/fake_cublas.c src/libs/cublas.h
	$(COMPILE) -shared $< $(LIBS) -o $@

$(BUILD)/fake_cufft.so $(BUILD)/fake_nvtx.so: $(BUILD)/%.so: spec/support/%.c
	$(COMPILE) -shared $< $(LIBS) -o $@

$(BUILD)/fake_nccl.so: spec/world/fake_nccl.c src/libs/nccl.h
	$(COMPILE) -shared $< $(LIBS) -o $@

BASE := $(filter src/base/%,$(SOURCES))
DRIVER := $(wildcard src/driver/*.c) $(BASE)
CPU_DEVICE := $(filter src/ptx/% src/cpu/%,$(SOURCES))

$(BUILD)/host.$(SO): spec/support/host.c $(call objects_of,$(BASE))
	$(COMPILE) $(STAND_IN) -shared $(filter-out %.h,$^) $(LUA_DLL) $(LIBS) -pthread $(if $(EXE),,-lrt) -o $@

$(BUILD)/embedder.$(SO): spec/support/embedder.c $(call objects_of,$(DRIVER)) $(MODULE)
	$(COMPILE) -shared $(STAY) $(filter-out $(MODULE),$^) -L$(BUILD) -l:cudagrid.$(SO) \
	  -Wl,-rpath,'$$ORIGIN' $(LUA_DLL) $(LIBS) -pthread -o $@

$(BUILD)/windows.dll: spec/windows/windows.c $(call objects_of,$(BASE))
	$(COMPILE) -shared $^ $(LUA_DLL) $(LIBS) -o $@

$(BUILD)/late_cuda.so: spec/support/late_cuda.c $(call objects_of,$(BASE) $(CPU_DEVICE))
	$(COMPILE) $(STAND_IN) -shared $(filter-out %.h,$^) $(LIBS) -pthread -o $@

$(BUILD)/rules$(EXE): spec/support/rules.c $(call objects_of,$(DRIVER) $(CPU_DEVICE))
	$(COMPILE) $^ $(LIBS) -o $@

test: all $(addprefix $(BUILD)/,luaunit.lua fake_cuda.so fake_r470.so fake_cublas.so \
  fake_cufft.so fake_nccl.so fake_nvtx.so late_cuda.so host.$(SO) embedder.$(SO) rules$(EXE) \
  $(if $(EXE),windows.dll) $(if $(LUA_LIBS),particles$(EXE)))
	@$(if $(EXE),,sh src/toolchain.sh numerics $(BUILD))
	@rm -rf $(BUILD)/cache
	@CUDAGRID_CACHE='$(CURDIR)/$(BUILD)/cache' $(RUN) spec/run.lua $(BUILD) $(if $(T),'$(T)')

FUZZED := spec/support/fuzz.c $(BASE) $(CPU_DEVICE)
SECONDS ?= 1200

$(BUILD)/fuzz: $(FUZZED) $(filter %.h,$(C_FILES))
	clang $(LANGUAGE) -O1 -fsanitize=fuzzer $(SANITIZERS) $(FUZZED) $(LIBS) -o $@

FUZZED_NPY := spec/support/fuzz_npy.c \
  src/formats/npy_header.c $(addprefix src/base/,shape.c dtype.c error.c)

$(BUILD)/fuzz_npy: $(FUZZED_NPY) $(filter %.h,$(C_FILES))
	clang $(LANGUAGE) -O1 -fsanitize=fuzzer $(SANITIZERS) $(FUZZED_NPY) -lm -o $@

FUZZED_FILES := spec/support/fuzz_files.c $(BASE) src/driver/library.c \
  $(addprefix src/formats/,contents.c json.c npy_header.c pixels.c safetensors.c \
  signature.c zip.c) $(addprefix src/,files/archive.c files/image.c libs/libjpeg.c \
  libs/libpng.c libs/zlib.c)

$(BUILD)/fuzz_files: $(FUZZED_FILES) $(filter %.h,$(C_FILES))
	clang $(LANGUAGE) -O1 -fsanitize=fuzzer $(SANITIZERS) $(FUZZED_FILES) $(LIBS) -o $@

fuzz: all $(addprefix $(BUILD)/,fuzz fuzz_npy fuzz_files)
	mkdir -p $(addprefix $(BUILD)/,inputs headers files) && cp ptx/*.ptx $(BUILD)/inputs
	$(RUN) spec/cpu/isa/seeds.lua $(BUILD)/inputs
	$(RUN) spec/kernel/seeds.lua $(BUILD)/inputs
	$(BUILD)/fuzz -max_total_time=$(SECONDS) -max_len=16384 -timeout=10 \
	  -rss_limit_mb=8192 -close_fd_mask=1 -artifact_prefix=$(BUILD)/ $(BUILD)/inputs
	$(BUILD)/fuzz_npy -max_total_time=$(SECONDS) -max_len=512 -len_control=0 \
	  -use_value_profile=1 -dict=spec/support/npy.dict \
	  -artifact_prefix=$(BUILD)/ $(BUILD)/headers
	$(RUN) spec/formats/seeds.lua $(BUILD)/files
	$(BUILD)/fuzz_files -max_total_time=$(SECONDS) -max_len=4096 -rss_limit_mb=8192 \
	  -artifact_prefix=$(BUILD)/ $(BUILD)/files

BASELINE := bench/baseline.c $(DRIVER)

$(BUILD)/baseline.so: bench/baseline_lua.c src/libs/nccl.c $(BASELINE) bench/baseline.h
	$(COMPILE) -shared $(filter %.c,$^) $(LIBS) -o $@

$(BUILD)/first_result: bench/first_result.c $(BASELINE) bench/baseline.h
	$(COMPILE) $(filter %.c,$^) $(LIBS) -o $@

bench: all $(BUILD)/baseline.so $(BUILD)/first_result
	CUDAGRID_CACHE='$(CURDIR)/$(BUILD)/cache' $(RUN) bench/run.lua $(BUILD)

constants:
	sollya lua/cudagrid/math/constants.sollya >$(BUILD)/constants.lua
	stylua $(BUILD)/constants.lua
	cp $(BUILD)/constants.lua lua/cudagrid/math/constants.lua

docs:
	$(RUN) docs/reference.lua >$(BUILD)/reference.md
	cp $(BUILD)/reference.md docs/reference.md

lint:
	$(COMPILE) -Werror -fsyntax-only $(SYSTEM_C)
	clang-format --dry-run --Werror $(C_FILES)
	printf '%s\n' $(SYSTEM_C) | \
	  xargs -P "$$(nproc)" -I{} clang-tidy --quiet {} -- $(LANGUAGE)
	luacheck --quiet $(LUA_FOLDERS) rockspec/*
	stylua --check $(LUA_FOLDERS)
	lua-language-server --check lua --checklevel Warning \
	  --configpath '$(CURDIR)/.luarc.json' --logpath $(BUILD)/luals

# Of the files that all systems share, clang-tidy has seen enough in make lint.
MINGW := x86_64-w64-mingw32

lint-windows:
	$(MINGW)-gcc $(LANGUAGE) -Werror -fsyntax-only \
	  $(filter-out $(POSIX_C) spec/support/%,$(filter %.c,$(C_FILES)))
	clang-tidy --quiet $(WINDOWS_C) -- --target=$(MINGW) $(LANGUAGE)

ports:
	bash .ci/ports

format:
	clang-format -i $(C_FILES)
	stylua $(LUA_FOLDERS)

clean:
	rm -rf build
