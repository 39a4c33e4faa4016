-- Builds the world that scripts see. Whatever is not listed in `globals`, at the end, is out of
-- their reach, and whatever is listed cannot be changed.

local natives, catch, json_null = ...

local collectgarbage, error, next, pairs, pcall, rawget, rawset, select =
  collectgarbage, error, next, pairs, pcall, rawget, rawset, select
local setmetatable, tonumber, type, unpack, xpcall = setmetatable, tonumber, type, unpack, xpcall
local create, resume = coroutine.create, coroutine.resume
local concat, insert, remove, sort = table.concat, table.insert, table.remove, table.sort
local rep, sub = string.rep, string.sub

-- Functions written in Rust take their arguments packed.
for _, library in pairs(natives) do
  for name, native in pairs(library) do
    library[name] = function(...) return native({ ... }, select("#", ...)) end
  end
end

local check_time, compile = natives.base.check_time, natives.base.compile
local next_match, replace = natives.patterns.next_match, natives.patterns.gsub

local function extend(library, more)
  for name, value in pairs(more) do library[name] = value end
  return library
end

---------------------------------------------------------------------------------------------------
-- Read-only tables. Each is an empty stand-in, so everything that writes raw must refuse it.

local READ_ONLY = "Attempt to modify a readonly table"
local contents = {}

local function refuse() error(READ_ONLY) end

local function freeze(real, visible_metatable)
  local metatable = { __index = real, __newindex = refuse }
  local stand_in = setmetatable({}, metatable)
  contents[stand_in] = real
  -- With nothing else to show, it poses as its own metatable.
  metatable.__metatable = visible_metatable or stand_in
  return stand_in, metatable
end

local NOTHING = freeze({})

local function read_only(real) return (freeze(real, NOTHING)) end

local base = {}

function base.rawset(target, ...)
  if contents[target] then error(READ_ONLY, 0) end
  return rawset(target, ...)
end

function base.setmetatable(target, ...)
  if contents[target] then error(READ_ONLY, 0) end
  return setmetatable(target, ...)
end

function base.rawget(target, ...) return rawget(contents[target] or target, ...) end

local function next_of_stand_in(stand_in, key) return next(contents[stand_in], key) end

function base.pairs(target)
  if contents[target] then return next_of_stand_in, target, nil end
  return pairs(target)
end

---------------------------------------------------------------------------------------------------
-- Catching errors. Nothing catches the one that stops a script.

local function caught(raised)
  local visible, must_stop = catch(raised)
  if must_stop then error(raised, 0) end
  return visible
end

local function after_pcall(succeeded, ...)
  if succeeded then return true, ... end
  local raised = caught((...))
  local message = type(raised) == "table" and rawget(raised, "err")
  return false, type(message) == "string" and message or raised
end

function base.pcall(...) return after_pcall(pcall(...)) end

local function after_resume(succeeded, ...)
  if succeeded then return true, ... end
  return false, caught((...))
end

-- The handler runs after the stack has unwound. Before that, Lua may have its hook turned off.
local function after_xpcall(handler, succeeded, ...)
  if succeeded then return true, ... end
  return false, (select(2, after_resume(pcall(handler, caught((...))))))
end

function base.xpcall(body, handler) return after_xpcall(handler, pcall(body)) end

-- A new coroutine counts its instructions from zero, so many short ones would never be checked.
function coroutine.create(body)
  check_time()
  return create(body)
end

function coroutine.resume(...) return after_resume(resume(...)) end

local function after_wrap(succeeded, ...)
  if succeeded then return ... end
  error((...), 0)
end

function coroutine.wrap(body)
  local thread = coroutine.create(body)
  return function(...) return after_wrap(resume(thread, ...)) end
end

---------------------------------------------------------------------------------------------------
-- The standard functions that could otherwise run for long, overflow, or affect the next script.

local MAX_UNPACKED = 8000
local MAX_INDEX = 2 ^ 31 - 1
-- More elements than the memory limit has room for. A table with holes can claim any length.
local MAX_SHIFTED = 2 ^ 24
local SHORT_SORT = 100

function base.unpack(list, first, last)
  -- Each argument takes the room of one result.
  if not first and not last then return unpack(list) end
  local from = tonumber(first) or 1
  local to = tonumber(last) or type(list) == "table" and #list or 0
  if from > to then return end
  if not (to - from < MAX_UNPACKED and -MAX_INDEX < from and to <= MAX_INDEX) then
    error("too many results to unpack")
  end
  return unpack(list, first, last)
end

local function check_shift(list, position)
  position = tonumber(position)
  if type(list) == "table" and position then
    if not (#list - position < MAX_SHIFTED and position < MAX_INDEX) then
      error("position out of bounds")
    end
  end
end

function table.insert(list, ...)
  if contents[list] then error(READ_ONLY, 0) end
  if select("#", ...) > 1 then check_shift(list, ...) end
  return insert(list, ...)
end

function table.remove(list, position)
  if position then check_shift(list, position) end
  return remove(list, position)
end

local function less(left, right) return left < right end

-- Only a comparison written in Lua can be interrupted.
function table.sort(list, before)
  if type(list) ~= "table" or #list <= SHORT_SORT then return sort(list, before) end
  return sort(list, before and function(left, right) return before(left, right) end or less)
end

function string.rep(text, times)
  if text == "" then return "" end
  return rep(text, times)
end

function base.collectgarbage(option, ...)
  check_time()
  if option == "stop" or option == "restart" or option == "setpause" or option == "setstepmul" then
    return 0
  end
  if option ~= nil and option ~= "collect" and option ~= "count" and option ~= "step" then
    error("bad argument #1 to 'collectgarbage' (invalid option)")
  end
  return collectgarbage(option, ...)
end

---------------------------------------------------------------------------------------------------
-- Patterns. Rust matches them, and never calls back into Lua.

function string.gmatch(text, pattern)
  local from = 1
  local function advance(first, last, ...)
    if not first then return nil end
    from = (last < first and first or last) + 1
    return ...
  end
  -- Here a caret is no anchor.
  if type(pattern) == "string" and sub(pattern, 1, 1) == "^" then pattern = "%" .. pattern end
  return function() return advance(next_match(text, pattern, from)) end
end

function string.gsub(text, pattern, replacement, limit)
  local kind = type(replacement)
  if kind ~= "function" and kind ~= "table" then
    return replace(text, pattern, replacement, limit)
  end
  local pieces, count, copied, from = {}, 0, 1, 1
  local function substitute(first, last, ...)
    if not first then return false end
    local new
    if kind == "table" then new = replacement[(...)] else new = replacement(...) end
    if new and type(new) ~= "string" and type(new) ~= "number" then
      error("invalid replacement value (a " .. type(new) .. ")")
    end
    pieces[#pieces + 1] = sub(text, copied, first - 1)
    pieces[#pieces + 1] = new or sub(text, first, last)
    count, copied, from = count + 1, last + 1, (last < first and first or last) + 1
    return sub(pattern, 1, 1) ~= "^"
  end
  limit = tonumber(limit) or MAX_INDEX
  while count + 1 <= limit and substitute(next_match(text, pattern, from)) do end
  return concat(pieces) .. sub(text, copied), count
end

string.find, string.match = natives.patterns.find, natives.patterns.match
string.gfind = string.gmatch

---------------------------------------------------------------------------------------------------
-- The `redis` table, and the globals.

local environment, call_command

function base.loadstring(code) return compile(code, environment) end

function base.load(read)
  local pieces = {}
  for piece in function() return (read()) end do
    if piece == "" then break end
    pieces[#pieces + 1] = piece
  end
  return compile(concat(pieces), environment)
end

local redis = extend(natives.redis, {
  LOG_DEBUG = 0, LOG_VERBOSE = 1, LOG_NOTICE = 2, LOG_WARNING = 3,
  REPL_NONE = 0, REPL_AOF = 1, REPL_SLAVE = 2, REPL_REPLICA = 2, REPL_ALL = 3,
  REDIS_VERSION = "8.8.0", REDIS_VERSION_NUM = 0x080800,
})

-- Packing a command's words in a table is slow, but mlua cannot take very many in any other way.
-- `redis.pcall` is rare, so it always packs them.
local MAX_UNPACKED_WORDS = 64

function redis.call(...)
  local count, reply, failed = select("#", ...)
  if count <= MAX_UNPACKED_WORDS then
    reply, failed = call_command(nil, count, ...)
  else
    reply, failed = call_command({ ... }, count)
  end
  if failed then error(reply) end
  return reply
end

function redis.pcall(...) return (call_command({ ... }, select("#", ...))) end

local cjson = extend(natives.cjson, { null = json_null, _NAME = "cjson", _VERSION = "2.1.0" })

function cjson.new() return extend({}, cjson) end

local globals = extend(base, {
  _VERSION = _VERSION, assert = assert, error = error, gcinfo = gcinfo,
  getmetatable = getmetatable, ipairs = ipairs, next = next, rawequal = rawequal, select = select,
  tonumber = tonumber, tostring = tostring, type = type,

  bit = read_only(natives.bit),
  cjson = read_only(cjson),
  cmsgpack = read_only(natives.cmsgpack),
  coroutine = read_only(coroutine),
  math = read_only(extend(math, natives.math)),
  os = read_only({ clock = os.clock }),
  redis = read_only(redis),
  string = read_only(string),
  struct = read_only(natives.struct),
  table = read_only(table),
})

local STRICT = {
  __index = function(_, name)
    if type(name) ~= "string" and type(name) ~= "number" then
      error("The name of a global variable must be a string or number")
    end
    error("Script attempted to access nonexistent global variable '" .. name .. "'")
  end,
}

setmetatable(globals, STRICT)
environment = read_only(globals)
globals._G = environment
getmetatable("").__metatable = read_only({ __index = globals.string })

local function run_script(script, keys, arguments, host)
  globals.KEYS, globals.ARGV, call_command = keys, arguments, host
  local succeeded, value = xpcall(script, catch)
  globals.KEYS, globals.ARGV, call_command = nil, nil, nil
  return succeeded, value
end

---------------------------------------------------------------------------------------------------
-- Libraries of functions. While one loads, it sees little but `redis.register_function`.

local registered

local function register_function(...)
  if not registered then
    error({ err = "ERR redis.register_function can only be called on FUNCTION LOAD command" })
  end
  natives.base.register(registered, ...)
end

local loading_redis = { log = redis.log, register_function = register_function }
for name, value in pairs(redis) do
  if sub(name, 1, 4) == "LOG_" or sub(name, 1, 6) == "REDIS_" then loading_redis[name] = value end
end
local loading = setmetatable({ redis = read_only(setmetatable(loading_redis, STRICT)) }, STRICT)

local running_redis = extend({}, redis)
running_redis.breakpoint, running_redis.debug, running_redis.replicate_commands = nil, nil, nil
local running = setmetatable(extend({}, globals), STRICT)
local library_environment, library_metatable = freeze(running, NOTHING)
running.redis, running._G = read_only(running_redis), library_environment

local function load_library(library)
  local functions = {}
  registered, library_metatable.__index = functions, loading
  local succeeded, raised = xpcall(library, catch)
  registered, library_metatable.__index = nil, running
  return succeeded, succeeded and functions or raised
end

local function run_function(callback, keys, arguments, host)
  call_command = host
  local succeeded, value = xpcall(function() return callback(keys, arguments) end, catch)
  call_command = nil
  return succeeded, value
end

return environment, run_script, library_environment, load_library, run_function
