#include "tables/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <memory>

#include "core/text.h"

namespace dgm {
namespace {

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
}

std::string compose_characters(std::string_view text, int extra_options) {
  utf8proc_uint8_t* buffer = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &buffer,
                   std::bit_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | extra_options));
  const std::unique_ptr<void, void (*)(void*)> owner(buffer, std::free);
  return size < 0 ? std::string(text) : std::string(buffer, buffer + size);
}

}  // namespace

std::string normalize_unicode(std::string_view text) {
  return is_ascii(text) ? std::string(text) : compose_characters(text, 0);
}

std::string make_match_key(std::string_view text) {
  if (text.size() > 1 && text.ends_with('.')) text.remove_suffix(1);
  return is_ascii(text) ? to_lower(text)
                        : std::string(trim(compose_characters(text, UTF8PROC_CASEFOLD | UTF8PROC_COMPAT)));
}

}  // namespace dgm
