// TEST(name) { CHECK(condition); }. With no framework, `make test` needs nothing but pip.
#pragma once

#include <functional>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

namespace conjgrad::tests {

inline std::vector<std::pair<const char*, void (*)()>> all;
inline std::string context;  // shown with a failure
inline std::mt19937_64 random;

inline double normal() { return std::normal_distribution()(random); }

inline bool is_refused(const std::function<void()>& call, std::string_view cause) {
  try {
    call();
  } catch (const std::invalid_argument& error) {
    return std::string_view(error.what()).find(cause) != std::string_view::npos;
  }
  return false;
}

}  // namespace conjgrad::tests

#define TEST(name)                                                            \
  void name();                                                                \
  const bool name##_is_listed = (tests::all.emplace_back(#name, name), true); \
  void name()

#define CHECK(...) \
  ((__VA_ARGS__)   \
       ? void()    \
       : throw std::logic_error(__FILE__ ":" + std::to_string(__LINE__) + ": " #__VA_ARGS__))
